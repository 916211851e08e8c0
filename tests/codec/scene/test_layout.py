from dataclasses import replace

import numpy as np
import pytest

from pcwt.codec.scene.framing import LayoutLostError, SceneFraming, combine_analog_symbols
from pcwt.codec.scene.layout import N_CLASSES, Layout, quantize_point_counts
from pcwt.codec.scene.layout_coding import decode_layout, encode_layout
from pcwt.codec.scene.point_allocation import apportion_points, compute_tile_weights
from pcwt.geometry.octree import MAX_DEPTH
from pcwt.symbols import compute_mean_power, sample_complex_noise


def generate_layout(seed, max_depth=4):
    rng, rows = np.random.default_rng(seed), []

    def visit(depth, cell):
        if depth == max_depth or rng.random() < 0.15 * min(depth, 4) * (max_depth < 9):
            rows.append((depth, *cell, rng.integers(len(N_CLASSES)), rng.integers(-6, 7)))
            return
        child_count = rng.integers(1, 6) if depth < 4 else 1
        for octant in sorted(rng.choice(8, child_count, replace=False)):
            visit(depth + 1, 2 * cell + (octant >> np.array([2, 1, 0]) & 1))

    visit(0, np.zeros(3, int))
    rows = np.array(rows)
    return Layout(rows[:, 0], rows[:, 1:4], rows[:, 4], rows[:, 5] - rows[0, 5], 500)


def assert_equal_layouts(actual, expected):
    for name, value in vars(expected).items():
        assert np.array_equal(getattr(actual, name), value), name


@pytest.mark.parametrize("max_depth", [0, 1, 4, MAX_DEPTH])
@pytest.mark.parametrize("seed", range(4))
def test_a_layout_survives_coding_and_zero_padding(seed, max_depth):
    layout = generate_layout(seed, max_depth)
    assert_equal_layouts(decode_layout(np.pad(encode_layout(layout), (0, 9 * seed))), layout)


def test_an_object_layout_keeps_its_model_hash():
    layout = replace(generate_layout(0, max_depth=0), object_hash="00c0ffee")
    assert_equal_layouts(decode_layout(encode_layout(layout)), layout)


@pytest.mark.parametrize("symbols_per_tile", [4, 4.3, 50.1, 255.9, 256, 900])
def test_tiles_fill_the_symbols_within_the_range_of_n(symbols_per_tile):
    layout = generate_layout(1)
    symbol_count = int(symbols_per_tile * len(layout))
    n = layout.allocate_symbols(symbol_count)
    assert n.sum() == min(2 * symbol_count, 512 * len(layout))
    assert n.min() >= 8 and n.max() <= 512 and not (n % 2).any()
    order = np.argsort(layout.n_classes)
    assert (np.diff(n[order]) >= -2).all()


@pytest.mark.parametrize("repetition_count", [1, 3])
def test_framing_returns_the_layout_and_the_analog_symbols(repetition_count):
    layout, framing, rng = generate_layout(2), SceneFraming(6000, "ab"), np.random.default_rng(0)
    payload = framing.pack_layout(layout)
    count = framing.count_analog_symbols(len(payload), 0) // repetition_count
    analog = np.exp(2j * np.pi * rng.random(count))
    sent = framing.multiplex(payload, 0, analog)
    assert sent.dtype == np.complex64 and compute_mean_power(sent) == pytest.approx(1, abs=1e-6)

    received, variance = sent + sample_complex_noise(6000, rng), np.ones(6000)
    header, slots = framing.read_header(received, variance)
    assert_equal_layouts(header.layout, layout)
    assert header.attribute_side_information is None
    symbols, combined_variance = combine_analog_symbols(received[slots], variance[slots], count)
    assert np.median(combined_variance) == pytest.approx(1 / repetition_count)
    assert compute_mean_power(symbols - analog) == pytest.approx(1 / repetition_count, rel=0.1)


def test_framing_keeps_attributes_apart_from_the_tiles():
    layout, framing = generate_layout(2), SceneFraming(6000, "ab")
    payload = framing.pack_layout(layout, 1000) + b"side"
    attributes = np.full(framing.count_analog_symbols(len(payload), 0) - 1000, 1j)
    sent = framing.multiplex(payload, 0, np.ones(1000, complex), attributes)
    header, slots = framing.read_header(sent, np.zeros(6000))
    assert_equal_layouts(header.layout, layout)
    assert header.attribute_side_information.rstrip(b"\0") == b"side"
    assert np.array_equal(sent[slots[header.tile_symbol_count :]], attributes)


@pytest.mark.parametrize(("model_hash", "noise_scale"), [("ab", 3), ("cd", 0)])
def test_noise_or_another_model_loses_the_layout(model_hash, noise_scale):
    sent = SceneFraming(3000, "ab").multiplex(b"layout", 0, np.ones(100, complex))
    received = sent + noise_scale * sample_complex_noise(3000, np.random.default_rng(0))
    with pytest.raises(LayoutLostError):
        SceneFraming(3000, model_hash).read_header(received, np.full(3000, noise_scale**2))


def test_points_are_apportioned_exactly_and_reach_every_tile():
    assert apportion_points(np.array([1e-9, 1, 3]), 403).tolist() == [1, 101, 301]
    assert apportion_points(np.array([1e-9, 1, 1]), 2).tolist() == [0, 1, 1]


def test_areas_even_out_the_density_of_a_uniform_surface():
    areas, depths = 2 ** np.random.default_rng(0).uniform(7, 11, 200), np.full(200, 3)
    levels, _ = quantize_point_counts(areas, 1)
    coarse, refined = (
        np.diff(np.log(compute_tile_weights(levels, depths, entropies)) - np.log(areas)).std()
        for entropies in (None, np.log(areas))
    )
    assert refined < 0.6 * coarse
