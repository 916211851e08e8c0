from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pcwt.bench.method import MethodUnavailableError, OperatingPoint
from pcwt.bench.samples import SampleLoader, sample_stratified
from pcwt.channels.channel import Channel
from pcwt.datasets import DatasetEntry


def test_a_limit_is_stratified_and_nested():
    sizes = {"bed": 30, "cup": 2, "jar": 9}
    entries = [
        DatasetEntry(f"{c}/{i}", c, Path()) for c, size in sizes.items() for i in range(size)
    ]
    assert Counter(entry.label for entry in sample_stratified(entries, 10)) == {
        "bed": 4,
        "cup": 2,
        "jar": 4,
    }
    assert set(sample_stratified(entries, 7)) < set(sample_stratified(entries, 10))
    assert sample_stratified(entries, None) == sample_stratified(entries, 99) == entries


def test_noise_follows_the_seed_name_and_snr_but_not_the_symbols_or_batch(make_ellipsoid):
    first, second = make_ellipsoid(1, 1, 1, name="a"), make_ellipsoid(1, 1, 1, name="b")

    def get_noise(samples, symbol=1, snr_db=3.0):
        sent = np.full((len(samples), 2000), symbol, np.complex64)
        return OperatingPoint(4000, Channel(snr_db)).transmit_symbols(samples, sent)[0][-1] - symbol

    assert np.var(get_noise([first])) == pytest.approx(10**-0.3, rel=0.06)
    np.testing.assert_allclose(get_noise([second, first], 1j), get_noise([first]), atol=1e-6)
    for other in (
        get_noise([second]),
        get_noise([replace(first, seed=1)]),
        get_noise([first], snr_db=4.0),
    ):
        assert abs(np.vdot(other, get_noise([first]))) / 2000 < 0.04


def test_capacity_is_shannons_and_requires_awgn():
    assert [OperatingPoint(200, Channel(snr)).compute_capacity_bits() for snr in (0, 5, 10)] == [
        100,
        205,
        345,
    ]
    with pytest.raises(MethodUnavailableError, match="AWGN only"):
        OperatingPoint(200, Channel(5, erasure=0.1)).compute_capacity_bits()


def test_each_shape_gets_its_own_uniform_rotation(tmp_path):
    np.save(tmp_path / "a.npy", np.concatenate([np.eye(3), -np.eye(3)]))

    def get_rotation(name, seed=0):
        return (
            SampleLoader("z", True, seed)
            .load(DatasetEntry(name, "", tmp_path / "a.npy"))
            .points[:3]
        )

    rotations = np.stack([get_rotation(str(index)) for index in range(300)])
    np.testing.assert_allclose(np.linalg.det(rotations), 1, atol=1e-5)
    np.testing.assert_allclose(rotations.mean(axis=0), 0, atol=0.12)
    np.testing.assert_allclose(np.square(rotations).mean(axis=0), 1 / 3, atol=0.06)
    assert np.array_equal(get_rotation("0"), rotations[0])
    assert not np.allclose(get_rotation("0", seed=1), rotations[0])


def test_normals_rotate_with_their_points(tmp_path):
    (tmp_path / "flat.off").write_text("OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path))
        cloud = (
            SampleLoader(rotate=True).load(DatasetEntry("flat", "", tmp_path / "flat.off")).cloud
        )
    assert np.ptp(cloud.points[:, 2]) > 0.1
    np.testing.assert_allclose((cloud.points * cloud.normals).sum(axis=1), 0, atol=1e-5)
