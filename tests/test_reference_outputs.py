"""Files written by pcwt 0.1.0 keep their meaning. Only the documented API and commands are used.

The tight tolerances apply on the CPU, where these code paths use float32 even if bfloat16 is
available. CUDA convolutions use TF32, which moves points between cells, so CUDA has looser ones.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import pcwt

REFERENCE = Path(__file__).parent / "reference"
MODELS = ["default", "no-folding", "no-orthogonality", "paper-small", "sept-small"]
WEIGHT_FILES = [(model, n) for model in MODELS for n in (16, 200)]
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def read_reference_symbols(model, n, direction):
    return pcwt.read_symbols(REFERENCE / "symbols" / f"{model}-n{n}.{direction}.npy")


def assert_matches_decoded(points, name, device="cpu"):
    """Rounding can move a few points to another cell, so the tight bound is on a percentile."""
    expected = np.load(REFERENCE / "decoded" / f"{name}.npy")
    assert points.shape == expected.shape
    assert pcwt.compare(expected, points).cd < (1e-3 if device == "cpu" else 5e-3)
    if device == "cpu":
        for queries, targets in ((points, expected), (expected, points)):
            assert np.percentile(KDTree(targets).query(queries)[0], 90) < 1e-3


def assert_same_placement(actual, expected):
    """Through the sidecar, whose field names are part of the format."""
    actual, expected = (json.loads(Path(p).read_text())["placement"] for p in (actual, expected))
    assert actual["up"] == expected["up"]
    assert actual["centre"] == pytest.approx(expected["centre"], abs=1e-4)
    assert actual["scale"] == pytest.approx(expected["scale"], abs=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("model", "n"), WEIGHT_FILES)
def test_stored_symbols_decode_to_the_stored_cloud(model, n, device):
    points = pcwt.decode(read_reference_symbols(model, n, "rx"), device=device)
    assert_matches_decoded(points, f"{model}-n{n}", device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("model", "n"), WEIGHT_FILES)
def test_the_stored_shape_encodes_to_the_stored_symbols(model, n, device, tmp_path):
    up = "y" if (model, n) == ("default", 200) else "z"
    shape = REFERENCE / "shapes" / "shape0.npy"
    actual = pcwt.encode(shape, n, model=model, effort="fast", up=up, device=device)
    expected = read_reference_symbols(model, n, "tx")
    assert actual.model == expected.model
    tolerance = 1e-3 if device == "cpu" else 5e-2
    np.testing.assert_allclose(actual.symbols, expected.symbols, rtol=0, atol=tolerance)
    pcwt.write_symbols(tmp_path / "tx.npy", actual)
    sidecar = REFERENCE / "symbols" / f"{model}-n{n}.tx.npy.json"
    assert_same_placement(tmp_path / "tx.npy.json", sidecar)


@pytest.mark.parametrize(("field", "factor"), [("symbols", 1.02), ("noise_variance", 1.1)])
def test_the_tolerance_detects_a_small_change(field, factor):
    received = read_reference_symbols("default", 16, "rx")
    changed = replace(received, **{field: factor * getattr(received, field)})
    points = pcwt.decode(changed, device="cpu")
    with pytest.raises(AssertionError):
        assert_matches_decoded(points, "default-n16")


def test_the_stored_burst_demodulates_to_the_stored_symbols(cli):
    result = cli(["demodulate", str(REFERENCE / "burst" / "burst.sigmf-meta"), "-o", "rx.npy"])
    assert result.exit_code == 0
    for name in ("rx.0.npy", "rx.1.npy"):
        actual, expected = pcwt.read_symbols(name), pcwt.read_symbols(REFERENCE / "burst" / name)
        assert actual.model == expected.model
        assert_same_placement(f"{name}.json", REFERENCE / "burst" / f"{name}.json")
        np.testing.assert_allclose(actual.symbols, expected.symbols, rtol=0, atol=1e-2)
        assert actual.noise_variance.max() < 1e-3


@pytest.mark.parametrize("index", [0, 1])
def test_stored_demodulated_symbols_decode_to_the_stored_cloud(index, cli):
    source = REFERENCE / "burst" / f"rx.{index}.npy"
    assert cli(["decode", str(source), "-o", "out.npy", "--device", "cpu"]).exit_code == 0
    assert_matches_decoded(np.load("out.npy"), f"burst-{index}")


def test_stored_results_can_be_redrawn(cli):
    shutil.copytree(REFERENCE / "bench", "results")
    assert cli("bench results --redraw").exit_code == 0
    assert Path("results/quality-snr.png").stat().st_size > 0
    assert "octree-capacity" in Path("results/report.html").read_text("utf-8")


def test_the_bench_reproduces_the_stored_scores(cli):
    shutil.copytree(REFERENCE / "shapes", "shapes")
    result = cli(
        "bench shapes --effort fast --up z -n 200 --snr 10 --against octree-capacity "
        "--against no-signal --workers 1 --device cpu -o results"
    )
    assert result.exit_code == 0
    actual_rows, stored_rows = (
        json.loads((directory / "results.json").read_text("utf-8"))["rows"]
        for directory in (Path("results"), REFERENCE / "bench")
    )
    expected_rows = {(row["method"], row["n"], row["snr_db"]): row for row in stored_rows}
    assert len(actual_rows) == 3
    for row in actual_rows:
        expected = expected_rows[row["method"], row["n"], row["snr_db"]]
        assert row["cd"] == pytest.approx(expected["cd"], rel=0.02)
        for key in ("d1_db", "d2_db", "lost"):
            assert row[key] == pytest.approx(expected[key], abs=0.2)


@pytest.mark.parametrize("name", ["room", "chair"])
def test_a_stored_scene_decodes_to_the_stored_cloud(name):
    """The room is tiled and has color. The chair is in object mode."""
    frame = pcwt.read_symbols(REFERENCE / "scenes" / f"{name}.rx.npy")
    decoded = pcwt.decode_shape(frame, points=2048, device="cpu")
    expected = pcwt.read_shape(REFERENCE / "scenes" / f"{name}.ply")
    distances, indices = KDTree(expected.points).query(decoded.points)
    assert np.median(distances) < 1e-3 * frame.placement.scale
    assert decoded.has_colors == expected.has_colors == (name == "room")
    if decoded.has_colors:
        assert np.median(np.abs(decoded.colors - expected.colors[indices])) < 0.005
