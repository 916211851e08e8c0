"""Block-order indices for a grid over [-1, 1]^3, which keep adjacent cells close in memory."""

import math
from functools import cache

import numpy as np


@cache
def build_block_order_indices(*sides: int) -> np.ndarray:
    """The linear index of the cell at each x, y and z, in a grid of nested blocks.

    `sides` runs from the outermost level in. The cells of any block get consecutive indices, so
    a reshape gathers blocks.
    """
    cell_indices = np.arange(math.prod(sides) ** 3).reshape(np.repeat(sides, 3))
    axis_order = [3 * level + axis for axis in range(3) for level in range(len(sides))]
    return np.ascontiguousarray(cell_indices.transpose(axis_order).reshape((math.prod(sides),) * 3))


def compute_cell_centers(cell_indices: np.ndarray) -> np.ndarray:
    """The cell centers (cells, 3), ordered by `cell_indices` (side, side, side)."""
    coordinates = np.indices(cell_indices.shape).reshape(3, -1).T[cell_indices.argsort(axis=None)]
    return ((2 * coordinates + 1) / len(cell_indices) - 1).astype(np.float32)
