import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import pcwt
from pcwt.errors import PcwtError
from pcwt.files.images import write_figure


@pytest.mark.parametrize("name", ["a.png", "a.pdf", "a.svg"])
def test_an_image_is_replaced_until_it_is_edited(tmp_path, name):
    path = tmp_path / name
    write_figure(path, Figure())
    write_figure(path, Figure())
    path.write_bytes(edited := path.read_bytes() + b"\n")
    with pytest.raises(PcwtError, match="force=True"):
        write_figure(path, Figure())
    assert path.read_bytes() == edited


def test_a_signed_png_has_valid_checksums(tmp_path):
    write_figure(tmp_path / "a.png", Figure())
    with Image.open(tmp_path / "a.png") as image:
        assert image.info["Software"].startswith("pcwt:image:")
        image.verify()


def test_a_scene_is_drawn_in_color_and_a_far_outlier_does_not_shrink_it(tmp_path, repository):
    room = pcwt.read_shape(repository / "examples" / "room.ply")
    room.points[0] = 1e9
    pcwt.write_image(tmp_path / "a.png", room)
    red, green, blue = np.array(Image.open(tmp_path / "a.png").convert("RGB"), int).T
    assert ((red > green + 60) & (red > blue + 60) & (green < 60)).mean() > 0.01  # the rug
    assert ((blue > red + 50) & (blue > green + 30)).mean() > 0.01  # the sofa


@pytest.mark.parametrize("point_count", [1, 9000])
def test_degenerate_clouds_are_drawn(tmp_path, point_count):
    pcwt.write_image(tmp_path / "a.png", np.linspace([0, 0, 0], [0, 0, 1], point_count))
    assert (np.ptp(np.array(Image.open(tmp_path / "a.png"))[..., :3], axis=2) > 50).any()
