"""Whole scans: their references, scores and baselines."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pcwt.bench.baselines.gpcc import GeometryMode, GpccCodec
from pcwt.bench.baselines.scan_grid import BoundingGrid
from pcwt.bench.baselines.scan_octree import ScanOctreeCodec
from pcwt.bench.baselines.tmc3 import Tmc3, extract_payload_bits
from pcwt.bench.samples import ScanLoader
from pcwt.bench.scoring import Scorer
from pcwt.datasets import find_shapes
from pcwt.files.shapes import read_shape
from pcwt.geometry.comparison import compare_shapes
from pcwt.geometry.shape import Shape

requires_tmc3 = pytest.mark.skipif(not shutil.which("tmc3"), reason="tmc3 is not on the PATH")


@pytest.fixture
def load_scan(scan_directory):
    (entry,) = find_shapes(scan_directory, "test")
    return lambda **options: ScanLoader(**options).load(entry)


@pytest.mark.parametrize("options", [{}, {"up": "y", "rotate": True}])
def test_scores_are_those_of_compare_over_all_points(load_scan, scan_directory, options):
    sample, shape = load_scan(with_color=True, **options), read_shape(scan_directory / "sheet.ply")
    subset = np.arange(5, 12_000, 3)
    expected = compare_shapes(shape, shape.select_points(subset))
    scorer = Scorer(with_color=True)
    actual = scorer.score_cloud(sample, sample.surface.select_points(subset))
    assert (len(sample.surface.points), len(sample.points)) == (12_000, 11_998)
    for metric, value in zip(scorer.metrics, actual, strict=True):
        assert value == pytest.approx(getattr(expected, metric, 0), rel=1e-3), metric


def test_the_octree_fills_its_budget_and_improves_with_it(load_scan):
    sample, budgets = load_scan(), [1000, 4000]
    encodings = ScanOctreeCodec().encode_sample(sample, budgets)
    assert all(0.8 * b < len(e.bits) <= b for e, b in zip(encodings, budgets, strict=True))
    coarse_cd, fine_cd = (BoundingGrid(sample.points).estimate_cd(e.cloud) for e in encodings)
    assert fine_cd < 0.45 * coarse_cd < 1e-3


def test_gpcc_is_charged_only_for_its_entropy_coded_bytes():
    units = [(0, 10), (1, 4), (2, 300), (3, 9), (4, 50)]
    stream = b"".join(bytes([kind]) + size.to_bytes(4) + bytes(size) for kind, size in units)
    assert len(extract_payload_bits(stream)) == 8 * (300 - 6 + 50 - 2)


@requires_tmc3
@pytest.mark.parametrize("mode", [GeometryMode(), GeometryMode(3, 2)])
def test_the_gpcc_decoder_gives_the_encoders_reconstruction(load_scan, tmp_path, mode):
    cells, _ = BoundingGrid(load_scan().points).quantize_points(64)
    stream, expected = Tmc3().encode(Shape(cells), mode.build_options(cells, 64), True)
    (tmp_path / "a.bin").write_bytes(stream)
    options = ["--mode=1", "--compressedStreamPath=a.bin", "--reconstructedDataPath=a.ply"]
    subprocess.run(["tmc3", *options], cwd=tmp_path, check=True, capture_output=True)
    actual = sorted(read_shape(tmp_path / "a.ply").points.tolist())
    assert actual == sorted(expected.points.tolist())
    assert (actual == cells.tolist()) == (mode.node_size_log2 == 0)


@requires_tmc3
def test_trisoup_beats_the_octree_on_a_smooth_surface(load_scan):
    sample = load_scan()
    grid = BoundingGrid(sample.points)
    gpcc, octree = (c.encode_sample(sample, [600])[0] for c in (GpccCodec(), ScanOctreeCodec()))
    assert len(gpcc.bits) <= 600
    assert grid.estimate_cd(gpcc.cloud) < 0.7 * grid.estimate_cd(octree.cloud)


@requires_tmc3
def test_raht_codes_colors_within_the_same_budget(load_scan):
    sample = load_scan(with_color=True)
    (encoding,) = GpccCodec().encode_sample(sample, [3000])
    assert len(encoding.bits) <= 3000
    gray_psnr_db = sample.compute_color_psnr_db(encoding.cloud.points)
    assert min(np.subtract(sample.compute_color_psnr_db(encoding.cloud), gray_psnr_db)) > 10


def test_the_bench_sends_whole_scans_with_their_colors(cli, scan_directory):
    options = "-n 2000 --snr -20 --snr 10 --effort fast --against octree-capacity -o out"
    printed = cli(["bench", str(scan_directory), *options.split()]).stdout
    assert printed.startswith("1 whole scan from") and "CD x 1000000" in printed
    outage, learned, _, octree = json.loads(Path("out/results.json").read_text())["rows"]
    assert (outage["lost"], learned["lost"], octree["lost"]) == (1, 0, 0)
    assert learned["cd"] < 0.2 * outage["cd"]
    assert learned["y_psnr_db"] > octree["y_psnr_db"] + 5  # The octree sends no colors.
    assert learned["cd_geometric_mean"] == pytest.approx(learned["cd"])
    assert Path("out/gallery-n2000.png").exists()
