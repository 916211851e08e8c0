"""Point density on a grid over [-1, 1]^3."""

import numpy as np
from numba import njit

from pcwt.jit import jit_compile


@jit_compile
def splat_points(points: np.ndarray, cell_indices: np.ndarray) -> np.ndarray:
    """Distribute each point of (B, N, 3) trilinearly over its eight nearest cell centers.

    `cell_indices` (side, side, side) gives each cell's index in the result, which is (B, side^3).
    """
    side = len(cell_indices)
    grids = np.zeros((len(points), cell_indices.size), np.float32)
    for b in range(len(points)):
        for p in range(points.shape[1]):
            i, u = _locate_between_centers(points[b, p, 0], side)
            j, v = _locate_between_centers(points[b, p, 1], side)
            k, w = _locate_between_centers(points[b, p, 2], side)
            for di in range(2):
                for dj in range(2):
                    weight = (u if di else 1 - u) * (v if dj else 1 - v)
                    grids[b, cell_indices[i + di, j + dj, k]] += weight * (1 - w)
                    grids[b, cell_indices[i + di, j + dj, k + 1]] += weight * w
    return grids


@njit(inline="always")
def _locate_between_centers(coordinate: float, side: int) -> tuple[int, float]:
    position = (coordinate + 1) * side / 2 - 0.5
    position = min(position, side - 1.0) if position > 0 else 0.0
    cell = min(int(position), side - 2)
    return cell, position - cell
