import json

import numpy as np
import pytest
from typer.testing import CliRunner

from pcwt.cli import app
from pcwt.errors import PcwtError

DIAMOND = np.array([[2.0, 0, 0], [-2, 0, 0], [0, 2, 0], [0, -2, 0]])
TRANSLATED = np.add(DIAMOND, [0, 0, 0.2])


@pytest.fixture
def compare(tmp_path):
    def compare(reference, other, *options):
        np.save(tmp_path / "a.npy", reference)
        np.save(tmp_path / "b.npy", other)
        arguments = ["compare", str(tmp_path / "a.npy"), str(tmp_path / "b.npy"), *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return compare


def test_scores(compare):
    expected = {"cd": 0.02, "d1_db": 24.7712, "d2_db": 24.7712, "rms_error": 0.2, "p95_error": 0.2}
    assert json.loads(compare(DIAMOND, TRANSLATED, "--json")) == pytest.approx(expected, rel=1e-5)
    assert "D1  24.77 dB" in compare(DIAMOND, TRANSLATED)


def test_several_clouds_need_an_index(compare):
    with pytest.raises(PcwtError, match=r"a\.npy: holds 2 clouds; choose one with --index"):
        compare([DIAMOND, TRANSLATED], TRANSLATED)
    assert (
        json.loads(compare([DIAMOND, TRANSLATED], TRANSLATED, "--index", "1", "--json"))["cd"] == 0
    )


def test_symbols_are_not_a_shape(compare):
    with pytest.raises(PcwtError, match=r"b\.npy: .*not a point cloud"):
        compare(DIAMOND, np.ones(8, np.complex64))


def test_colored_clouds_get_color_psnrs(compare):
    gray, lighter = (np.column_stack([DIAMOND, np.full((4, 3), value)]) for value in (100, 110))
    scores = json.loads(compare(gray, lighter, "--json"))
    assert scores["y_psnr_db"] == pytest.approx(20 * np.log10(25.5))
    assert min(scores["cb_psnr_db"], scores["cr_psnr_db"]) > 100
    assert "Y 28.13 dB" in compare(gray, lighter)
