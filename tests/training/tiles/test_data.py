import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pcwt.datasets import DatasetEntry
from pcwt.errors import PcwtError
from pcwt.nn.models.tile.config import TILE_EXTENT, TILE_POINT_COUNT
from pcwt.training.random_stream import RandomStream
from pcwt.training.tiles.config import TileSampling
from pcwt.training.tiles.cropping import CropSettings, apply_cube_symmetries, crop_tiles
from pcwt.training.tiles.data import TileData
from pcwt.training.tiles.point_ops import compute_morton_codes, select_visible_points
from pcwt.training.tiles.scenes import SceneGenerator
from pcwt.training.tiles.sources import TileSource, read_tile_source, split_sources

CPU = torch.device("cpu")
TRIANGLE = torch.eye(3)[None]


@pytest.fixture
def read_points(tmp_path):
    def read(points, up=None):
        np.save(tmp_path / "scan.npy", points)
        return read_tile_source(DatasetEntry("scan.npy", "", tmp_path / "scan.npy"), up)

    return read


def sample_tiles(data, first_index=0, count=16):
    indices = torch.arange(first_index, first_index + count)
    return data.sample_clouds(indices, indices, RandomStream(CPU, 0))


def test_morton_codes_interleave_21_bits():
    cells = torch.randint(2**21, (50, 3))
    cells[0] = 0
    expected = sum(
        (cells[:, axis] >> bit & 1) << 3 * bit + 2 - axis for bit in range(21) for axis in range(3)
    )
    assert torch.equal(compute_morton_codes(cells.float(), 1.0), expected)


def test_a_sensor_sees_only_the_nearer_of_two_spheres():
    directions = torch.nn.functional.normalize(torch.randn(2000, 3), dim=1)
    visible = select_visible_points(torch.cat([2 * directions, directions]), torch.zeros(3), 20, 40)
    assert len(visible) > 500
    assert visible.norm(dim=1).max() < 1.01


def test_an_offset_outliers_and_the_up_axis_do_not_change_a_source(read_points, create_terrain):
    points = create_terrain(3000)
    expected = read_points(points).geometry
    with_outliers = np.concatenate([points, [[0, 0, 9e4], [-5e5, 0, 0]]])
    assert_close(read_points(with_outliers + np.array([5e5, 5.4e6, 300])).geometry, expected)
    assert_close(read_points(points[:, [0, 2, 1]] * [1, 1, -1], "y").geometry, expected)


@pytest.mark.parametrize("points", [np.eye(3), np.ones((100, 3))], ids=["three", "equal"])
def test_a_scan_without_enough_points_is_rejected(read_points, points):
    with pytest.raises(PcwtError, match=r"scan\.npy"):
        read_points(points)


def test_a_huge_shuffled_scan_is_capped_and_keeps_its_density(
    read_points, create_terrain, monkeypatch
):
    monkeypatch.setattr("pcwt.training.tiles.sources._MAX_SCAN_POINT_COUNT", 80_000)
    scan = read_points(create_terrain(200_000)).geometry
    assert len(scan) == 80_000
    windows = [SceneGenerator(CPU, seed).augment_scan(scan) for seed in range(20)]
    assert {len(window) for window in windows} == {5000}
    spacings = [torch.cdist(w[::50], w).topk(2, largest=False)[0][:, 1].median() for w in windows]
    original_spacing = 0.47 * (0.5 / 200_000) ** 0.5  # The median for a Poisson process.
    assert min(spacings) < 1.3 * original_spacing
    assert max(spacings) > 2.5 * original_spacing


def test_each_subdirectory_holds_out_stems_which_are_not_trained_on_anywhere():
    sources = [
        TileSource(f"{prefix}{index}", label, TRIANGLE)
        for label, prefix, count in [("a", "x", 50), ("b", "x", 50), ("c", "y", 2), ("d", "z", 1)]
        for index in range(count)
    ]
    training, validation = split_sources(sources)
    assert [source.label for source in validation] == ["a", "a", "b", "b", "c"]
    assert len(training) == len(sources) - 5
    assert {s.stem for s in training}.isdisjoint(s.stem for s in validation)
    assert {s.stem for s in split_sources(sources[::-1])[1]} == {s.stem for s in validation}


def test_a_single_source_holds_out_a_separate_region(read_points, create_terrain):
    for source in (read_points(create_terrain(5000)), TileSource("a", "", TRIANGLE)):
        (training,), (validation,) = split_sources([source])
        assert (len(training.geometry), len(validation.geometry)) == (4000, 1000)
        assert (training.geometry.amax(dim=0) <= validation.geometry.amin(dim=0)).any()


def test_a_tile_has_every_scene_point_in_its_cube():
    """In a cubic lattice, the point count of a cube follows from the lattice spacing in it."""
    scene = torch.cartesian_prod(*[torch.linspace(0, 1, 14)] * 3)
    tiles = crop_tiles(scene, 60, CropSettings(0.5, 0, 200), RandomStream(CPU, 0))
    assert tiles.shape == (60, TILE_POINT_COUNT, 3)
    fill_ratios = []
    for tile in tiles:
        points = tile.unique(dim=0)
        spacings = torch.cdist(points.double(), points.double()).topk(2, largest=False)[0][:, 1]
        assert spacings.median() < 1.001 * spacings.min()
        fill_ratios.append(len(points) * (spacings.min().item() / (2 * TILE_EXTENT)) ** 3)
    assert max(fill_ratios) == pytest.approx(1, abs=0.2)


def test_cube_symmetries_cover_all_48_and_mostly_keep_z():
    point = torch.tensor([1.0, 2, 3])
    images = apply_cube_symmetries(point.repeat(5000, 1, 1), RandomStream(CPU, 0))[:, 0]
    assert len(images.unique(dim=0)) == 48
    assert torch.equal(images.abs().sort().values, point.expand(5000, 3))
    assert (images[:, 2] == 3).float().mean() == pytest.approx(0.6 + 0.4 / 6, abs=0.02)


@pytest.mark.parametrize("kind", ["flat", "collinear", "tiny", "duplicates", "far apart", "mesh"])
def test_degenerate_sources_give_valid_tiles(kind, read_points, create_terrain):
    terrain = create_terrain(2000)
    points = {
        "flat": terrain * [1, 1, 0],
        "collinear": terrain * [1, 0, 0],
        "tiny": 1e-9 * terrain[:16],
        "duplicates": np.concatenate([terrain, np.zeros((30_000, 3))]),
        "far apart": np.concatenate([terrain, terrain + 1e5]),
    }
    source = TileSource("a", "", TRIANGLE) if kind == "mesh" else read_points(points[kind])
    data = TileData([source], TileSampling(scenes=6, tiles_per_scene=4), 0, CPU)
    for tiles in (sample_tiles(data), data.validation_clouds):
        assert tiles.abs().max() <= TILE_EXTENT  # False for NaN.
        assert tiles.std(dim=1).max() > 0.1


def test_a_buffer_depends_only_on_the_seed_and_its_index(read_points, create_terrain):
    sources = [read_points(create_terrain(3000))]
    sources += [TileSource(stem, "meshes", TRIANGLE) for stem in "ab"]
    config = TileSampling(scenes=9, tiles_per_scene=2, reuse=2)
    data, resumed, reseeded = (TileData(sources, config, seed, CPU) for seed in (0, 0, 1))
    first, same_buffer, second = (sample_tiles(data, index) for index in (0, 35, 36))
    assert torch.equal(first, same_buffer)
    assert not torch.equal(first, second)
    assert torch.equal(sample_tiles(resumed, 36), second)
    assert not torch.equal(sample_tiles(reseeded), first)
    assert torch.equal(reseeded.validation_clouds, data.validation_clouds)


def test_a_mixture_that_excludes_every_source_is_rejected(read_points, create_terrain):
    with pytest.raises(PcwtError, match="scans must be above 0"):
        TileData([read_points(create_terrain(100))], TileSampling(scans=0), 0, CPU)
