from dataclasses import dataclass

import numpy as np
import pytest

from pcwt.codec.attributes.budget import compute_default_fraction
from pcwt.codec.attributes.decoder import decode_attributes
from pcwt.codec.attributes.encoder import encode_attributes
from pcwt.errors import PcwtError
from pcwt.geometry.octree import Nodes, Octree


@dataclass
class Scene:
    points: np.ndarray
    tiles: Nodes

    def encode(self, values, symbol_count=2000):
        """A byte of side information costs 11 symbols."""
        return encode_attributes(
            self.points, values, self.tiles, lambda byte_count: symbol_count - 11 * byte_count, 5
        )

    def decode(self, side_information, symbols, snr_db=5, points=None, erased=slice(0)):
        variance = np.full(len(symbols), 10 ** (-snr_db / 10))
        noise = np.random.default_rng(1).normal(size=2 * len(symbols)).view(complex)
        received = symbols + noise * np.sqrt(variance / 2)
        received[erased], variance[erased] = np.nan, np.inf
        points = self.points if points is None else points
        layout = self.tiles.depths, self.tiles.cells
        return decode_attributes(side_information, received, variance, *layout, points)


def build_scene(points, depth):
    octree = Octree(points)
    tiles = octree.root
    for _ in range(depth):
        tiles = octree.split_nodes(tiles)[0]
    return Scene(octree.points, tiles)


def compute_texture(points):
    x, y, z = points.T
    luma = 0.2 * np.sin(9 * x + 4 * z) * np.cos(7 * y) + 0.1 * np.sign(x + y - z)
    return 0.5 + luma[:, None] + 0.15 * points


def compute_psnr(actual, expected):
    return -10 * np.log10(np.mean((actual - expected) ** 2))


@pytest.fixture(scope="module")
def sphere():
    points = np.random.default_rng(0).normal(size=(20_000, 3))
    return build_scene(0.95 * points / np.linalg.norm(points, axis=1, keepdims=True), 2)


@pytest.fixture(scope="module")
def colors(sphere):
    return compute_texture(sphere.points)


@pytest.fixture(scope="module")
def encoded(sphere, colors):
    return sphere.encode(colors)


@pytest.mark.parametrize("symbol_count", [40, 150, 2000, 30_000])
def test_symbols_fill_the_budget_at_unit_power(sphere, colors, symbol_count):
    side_information, symbols = sphere.encode(colors, symbol_count)
    assert len(symbols) == symbol_count - 11 * len(side_information)
    assert np.mean(np.abs(symbols) ** 2) == pytest.approx(1, rel=1e-4)
    decoded = sphere.decode(side_information, symbols)
    assert decoded.mean(axis=0) == pytest.approx(colors.mean(axis=0), abs=0.1)


def test_quality_follows_the_snr(sphere, colors, encoded):
    psnrs = [compute_psnr(sphere.decode(*encoded, snr_db), colors) for snr_db in (-5, 0, 5, 10)]
    assert psnrs[2] > 26
    assert np.all(np.diff(psnrs) > 0.3) and np.all(np.diff(psnrs) < 5)


def test_erasures_degrade_gradually(sphere, colors, encoded):
    count = len(encoded[1])
    psnrs = [
        compute_psnr(sphere.decode(*encoded, erased=slice(stop)), colors)
        for stop in (0, count // 10, count // 2, count)
    ]
    assert psnrs == sorted(psnrs, reverse=True)
    assert psnrs[1] > psnrs[0] - 3 and psnrs[3] > compute_psnr(colors.mean(axis=0), colors)


def test_a_value_depends_only_on_its_own_point(sphere, encoded):
    expected = sphere.decode(*encoded)[777:778]
    assert np.array_equal(sphere.decode(*encoded, points=sphere.points[777:778]), expected)


def test_noisy_and_distant_points_get_values(sphere, colors, encoded):
    noisy = sphere.points + np.random.default_rng(2).normal(0, 0.005, sphere.points.shape)
    clean_psnr = compute_psnr(sphere.decode(*encoded), colors)
    assert compute_psnr(sphere.decode(*encoded, points=noisy), colors) > clean_psnr - 1
    distant = sphere.decode(*encoded, points=np.array([[0.0, 0, 0], [9, 9, -9]]))
    assert np.all((distant >= 0) & (distant <= 1))


def test_values_are_continuous_across_tile_borders(sphere, encoded):
    angles = np.linspace(0, 2 * np.pi, 20_000)
    circle = 0.95 * np.column_stack([0.8 * np.cos(angles), 0.8 * np.sin(angles), 0.6 + 0 * angles])
    assert np.abs(np.diff(sphere.decode(*encoded, points=circle), axis=0)).max() < 0.01


def test_trailing_zero_bytes_are_ignored(sphere, encoded):
    side_information, symbols = encoded
    padded = sphere.decode(side_information + bytes(9), symbols)
    assert np.array_equal(padded, sphere.decode(*encoded))


def test_layers_in_one_tile_keep_their_own_colors():
    points = np.random.default_rng(3).uniform(-1, 1, (8000, 3))
    points[:, 2] = 0.3 * np.sign(points[:, 2])
    scene = build_scene(points, 0)
    colors = np.where(scene.points[:, 2:] > 0, [0.9, 0.8, 0.1], [0.1, 0.2, 0.7])
    assert compute_psnr(scene.decode(*scene.encode(colors, 500)), colors) > 35


@pytest.mark.parametrize("scale, offset", [(1, 0), (60_000, 100), (1e-3, -5)])
def test_intensity_keeps_its_range(sphere, colors, scale, offset):
    decoded = sphere.decode(*sphere.encode(offset + scale * colors[:, :1]))
    assert compute_psnr((decoded - offset) / scale, colors[:, :1]) > 26


@pytest.mark.parametrize("value", [[0.5, 0.5, 0.5], [1.0, 0.0, 0.2], [7.0]])
def test_a_constant_value_arrives(sphere, value):
    side_information, symbols = sphere.encode(np.tile(value, (len(sphere.points), 1)))
    assert np.mean(np.abs(symbols) ** 2) == pytest.approx(1, rel=1e-4)
    assert np.abs(sphere.decode(side_information, symbols) - value).max() < 0.01


def test_a_tiny_budget_carries_the_mean_intensity(sphere, colors):
    intensity = -4000 * colors[:, :1]
    decoded = sphere.decode(*sphere.encode(intensity, 40))
    assert np.allclose(decoded, intensity.mean(), rtol=1e-3) and decoded.shape == intensity.shape


def test_a_few_points_take_many_symbols():
    scene = build_scene(np.random.default_rng(4).uniform(-1, 1, (5, 3)), 3)
    colors = compute_texture(scene.points)
    assert compute_psnr(scene.decode(*scene.encode(colors, 5000)), colors) > 35


def test_a_budget_without_symbols_is_rejected(sphere, colors):
    with pytest.raises(PcwtError, match="cannot hold the attributes"):
        sphere.encode(colors, 0)


def test_default_fraction_rises_with_the_symbol_count(colors):
    fractions = [compute_default_fraction(colors, count) for count in (513, 4000, 1_000_000)]
    assert 0 < fractions[0] < fractions[1] < fractions[2] < 0.7
    assert compute_default_fraction(colors[:, :1], 4000) < fractions[1]
