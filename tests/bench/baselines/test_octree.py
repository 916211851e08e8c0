import numpy as np
import pytest

from pcwt.bench.baselines.octree import OctreeCodec
from pcwt.bench.baselines.separation import CapacityBound
from pcwt.bench.method import OperatingPoint
from pcwt.channels.channel import Channel
from pcwt.coding.octree import CONTEXT_SHAPE, AdaptiveOctreeCoder, OctreeEntropyCoder, fit_prior
from pcwt.coding.voxels import (
    GRID_RESOLUTIONS,
    find_finest_resolutions,
    sample_cell_points,
    voxelize_points,
)


@pytest.mark.parametrize("resolution", GRID_RESOLUTIONS)
def test_any_cells_decode_from_their_bits_with_or_without_padding(resolution):
    rng = np.random.default_rng(resolution)
    code = OctreeEntropyCoder(rng.integers(256, size=CONTEXT_SHAPE))
    for count in (1, 7, 300):
        cells = voxelize_points(rng.uniform(-1.2, 1.2, (count, 3)), resolution)
        bits = code.encode(cells, resolution)
        for padding in (0, 45):
            decoded, actual = code.decode(np.pad(bits, (0, padding)))
            assert actual == resolution
            assert sorted(decoded.tolist()) == cells.tolist()


def test_a_uniform_prior_costs_one_bit_per_occupancy_decision():
    code = OctreeEntropyCoder(np.full(CONTEXT_SHAPE, 127.5))
    assert len(code.encode(np.array([[3, 5, 7]]), 16)) == 5 + 4 * 8


def test_a_fitted_prior_shortens_the_code(make_ellipsoid):
    grids = [
        (voxelize_points(make_ellipsoid(1, r, 0.5).points, 14), 14) for r in np.linspace(0.3, 1, 12)
    ]
    cells = voxelize_points(make_ellipsoid(1, 0.6, 0.55).points, 14)
    fitted, uniform = (
        OctreeEntropyCoder(fit_prior(grids)),
        OctreeEntropyCoder(np.full(CONTEXT_SHAPE, 127.5)),
    )
    assert len(fitted.encode(cells, 14)) < 0.6 * len(uniform.encode(cells, 14))


def test_the_adaptive_coder_round_trips_on_a_large_grid_and_corrects_a_uniform_prior():
    plane = np.indices((60, 60, 1)).reshape(3, -1).T
    cells = np.concatenate([plane, plane + np.array([39_000, 20_000, 39_999])])
    coder = AdaptiveOctreeCoder(np.full(CONTEXT_SHAPE, 127))
    bits = coder.encode(cells, 40_000)
    assert sorted(coder.decode(bits, 40_000).tolist()) == cells.tolist()
    assert len(bits) < len(cells)  # The uniform prior alone costs 2.7 bits per cell.


def test_points_are_divided_among_their_cells(make_ellipsoid):
    cells = voxelize_points(make_ellipsoid(1, 0.5, 0.3).points, 9)
    points = sample_cell_points(cells, 9)
    assert len(np.unique(points, axis=0)) == 2048
    assert np.array_equal(voxelize_points(points, 9), cells)


@pytest.mark.parametrize("power", [1, 2, 3])
def test_the_search_finds_the_finest_grid(power):
    budgets = [5, 6**power, 20**power - 1, 20**power, 10**9]
    assert find_finest_resolutions(lambda resolution: resolution**power, budgets) == [
        None,
        6,
        19,
        20,
        128,
    ]


def test_the_search_bisects_below_resolutions_that_cannot_be_coded():
    probes = []

    def count_bits(resolution):
        probes.append(resolution)
        return resolution if resolution <= 700 else np.inf

    assert find_finest_resolutions(count_bits, [10**9], range(1, 5000)) == [700]
    assert len(probes) < 30


def test_the_bits_fit_the_capacity_and_more_of_them_score_better(make_ellipsoid):
    sample = make_ellipsoid(1, 0.5, 0.3)
    operating_points = [OperatingPoint(n, Channel(5.0)) for n in (16, 200, 1024)]
    budgets = [operating_point.compute_capacity_bits() for operating_point in operating_points]
    nothing, *messages = OctreeCodec.load().encode(sample.points, budgets)
    assert nothing is None
    assert all(0.6 * b < len(bits) <= b for bits, b in zip(messages, budgets[1:], strict=True))
    (lost,), (coarse,), (fine,) = CapacityBound(OctreeCodec.load()).transmit_samples(
        [sample], operating_points
    )
    assert lost is None
    assert sample.reference.compute_scores(coarse).cd < 0.012
    assert sample.reference.compute_scores(fine).cd < 0.004
