import runpy
import sys

import numpy as np
import pytest

from pcwt.bench.baselines.codebook import CodebookCapacity
from pcwt.bench.baselines.ldpc_link import LdpcLink, ModulationCodingScheme
from pcwt.bench.baselines.octree import OctreeCodec
from pcwt.bench.baselines.separation import LdpcTransmission
from pcwt.bench.method import MethodUnavailableError, OperatingPoint
from pcwt.bench.samples import SampleLoader
from pcwt.channels.channel import Channel
from pcwt.channels.registry import create_channel
from pcwt.datasets import find_shapes


def create_octree_ldpc(design_snr_db):
    codec = OctreeCodec.load()
    return LdpcTransmission(codec, LdpcLink(design_snr_db, codec.estimate_cd))


def test_the_codebook_sends_the_nearest_shape_within_its_bit_budget(tmp_path, make_ellipsoid):
    heights = np.linspace(0.1, 1, 10)
    (tmp_path / "shapes").mkdir()
    for index, height in enumerate(heights):
        np.save(tmp_path / "shapes" / f"{index}.npy", make_ellipsoid(1, 1, height).points)
    (tmp_path / "shapes" / "bad.ply").write_text("ply")
    codebook = CodebookCapacity(find_shapes(tmp_path / "shapes", "train"), SampleLoader(), tmp_path)
    samples = [make_ellipsoid(1, 1, height, seed=1) for height in heights]
    operating_points = [OperatingPoint(2, Channel(0.0)), OperatingPoint(200, Channel(0.0))]
    few, all_ten = (
        [np.ptp(p[:, 2]) / 2 for p in clouds]
        for clouds in codebook.transmit_samples(samples, operating_points)
    )
    assert [
        codebook.get_settings(operating_point)["shapes"] for operating_point in operating_points
    ] == [2, 10]
    assert len(set(few)) == 2
    assert all_ten == pytest.approx(heights, abs=0.03)
    assert codebook.describe()["unreadable"] == ["bad.ply"]


def test_ldpc_is_in_outage_below_its_design_snr_and_constant_above(make_ellipsoid):
    pytest.importorskip("sionna")
    from pcwt.coding.ldpc import CodedQam

    method = create_octree_ldpc(5.0)
    samples = [make_ellipsoid(1, 0.5, 0.3, name=str(index)) for index in range(12)]
    operating_points = [OperatingPoint(200, Channel(snr_db)) for snr_db in (0.0, 5.0, 20.0)]
    below, at, above = method.transmit_samples(samples, operating_points)
    assert all(cloud is None for cloud in below)
    assert sum(np.array_equal(*pair) for pair in zip(at, above, strict=True)) >= 10
    assert samples[0].reference.compute_scores(above[0]).cd < 0.02
    settings = method.get_settings(operating_points[0])
    assert 0.55 * 205 < settings["bits"] < 0.85 * 205
    assert np.mean(abs(CodedQam(300, 200, 4).transmit(np.zeros((1, 300), int))) ** 2) == (
        pytest.approx(1, abs=0.1)
    )
    with pytest.raises(MethodUnavailableError, match="no 5G LDPC code fits"):
        method.get_settings(OperatingPoint(8, Channel(5.0)))


def test_a_frame_of_several_ldpc_blocks_interleaves_them():
    pytest.importorskip("sionna")
    scheme, rng = ModulationCodingScheme(100, 100, 2, block_count=4), np.random.default_rng(0)
    messages = rng.integers(2, size=(2, 400))
    received, variance = Channel(20).apply(scheme.encode(messages), rng)
    received[:, :100], variance[:, :100] = 0, np.inf  # As long as a whole block.
    assert np.array_equal(scheme.decode(received, variance, Channel(20)), messages)


def test_the_script_fits_on_the_training_split_alone(
    repository, tmp_path, monkeypatch, make_ellipsoid
):
    plate, rod = make_ellipsoid(1, 1, 0.1), make_ellipsoid(0.1, 0.1, 1)
    for split, sample in (("train", plate), ("test", rod)):
        (tmp_path / split).mkdir()
        np.save(tmp_path / split / "a.npy", sample.points)
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), str(tmp_path / "out"), "--steps", "20"])
    runpy.run_path(repository / "benchmarks" / "fit_baselines.py")
    assert plate.reference.compute_scores(np.load(tmp_path / "out" / "no-signal.npy")).cd < 0.006
    octree = OctreeCodec(**np.load(tmp_path / "out" / "octree.npz"))
    assert octree.estimate_cd(8000) < 0.002 < octree.estimate_cd(0)


def test_ldpc_delivers_through_a_saturating_amplifier(make_ellipsoid):
    pytest.importorskip("sionna")
    samples = [make_ellipsoid(1, 0.5, 0.3, name=str(index)) for index in range(12)]
    operating_point = OperatingPoint(200, create_channel("rapp", 8))
    (clouds,) = create_octree_ldpc(8.0).transmit_samples(samples, [operating_point])
    distances = [samples[0].reference.compute_scores(c).cd for c in clouds if c is not None]
    assert len(distances) >= 9 and max(distances) < 0.02
