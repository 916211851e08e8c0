"""Voxel grids: quantization, the search for a resolution within a bit budget, and upsampling."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from pcwt.geometry.sampling import INPUT_POINT_COUNT

# Cells along each side of [-1, 1]. On ModelNet40's training split, coarser grids than these
# have a higher CD than the fallback cloud.
GRID_RESOLUTIONS = (*range(6, 25), 26, 28, 30, 33, 36, 40, 45, 52, 60, 72, 88, 104, 128)
# The fraction of a cell's width that its points cover, tuned on the same split.
CELL_FILL_FRACTION = 0.7
# Increments of the R3 low-discrepancy sequence (Roberts; 1.2207 solves x^4 = x + 1).
_R3_INCREMENTS = 1.2207440846 ** -np.arange(1, 4)


def voxelize_points(points: np.ndarray, resolution: int) -> np.ndarray:
    """The occupied cells (M, 3) of normalized points (N, 3), in sorted order."""
    cells = np.clip(((points + 1) * (resolution / 2)).astype(np.int64), 0, resolution - 1)
    flat_indices = np.unique(cells @ [resolution * resolution, resolution, 1])
    return np.stack(np.unravel_index(flat_indices, (resolution,) * 3), axis=1)


def sample_cell_points(cells: np.ndarray, resolution: int) -> np.ndarray:
    """2,048 points, divided equally among the cells (M, 3) and uniform inside each cell."""
    point_indices = np.arange(INPUT_POINT_COUNT)
    offsets = (0.5 + (point_indices // len(cells))[:, None] * _R3_INCREMENTS) % 1 - 0.5
    return (
        (cells[point_indices % len(cells)] + 0.5 + CELL_FILL_FRACTION * offsets) * (2 / resolution)
        - 1
    ).astype(np.float32)


def find_finest_resolutions(
    count_bits: Callable[[int], float],
    budgets: Sequence[int],
    resolutions: Sequence[int] = GRID_RESOLUTIONS,
) -> list[int | None]:
    """For each budget, one of `resolutions` that fits it while the next finer does not, or None.

    Each probe costs an encoding, so the search predicts the next one from bits ~ resolution^1.5.
    An infinite count marks a resolution that cannot be coded. The result for a budget does not
    depend on the other budgets.
    """
    count_bits = cache(count_bits)

    def find_finest(budget: int) -> int | None:
        fitting_index, exceeding_index, index = -1, len(resolutions), 0
        while exceeding_index - fitting_index > 1:
            bit_count = count_bits(resolutions[index])
            if bit_count <= budget:
                fitting_index = index
            else:
                exceeding_index = index
            predicted = resolutions[index] * (budget / max(bit_count, 1)) ** (1 / 1.5)
            predicted_index = bisect_left(resolutions, predicted) - 1
            if math.isinf(bit_count):
                predicted_index = (fitting_index + exceeding_index) // 2
            index = min(max(predicted_index, fitting_index + 1), exceeding_index - 1)
        return resolutions[fitting_index] if fitting_index >= 0 else None

    return [find_finest(budget) for budget in budgets]
