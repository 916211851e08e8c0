"""Luma and chroma PSNR, as MPEG's `pc_error` computes them with its default options."""

import numpy as np

from pcwt.geometry.matching import IndexedCloud
from pcwt.geometry.metrics import compute_psnr_db

# ITU-R BT.709, to the four decimals that `pc_error` uses. Rows are Y, Cb and Cr.
RGB_TO_YCBCR = np.array(
    [[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]]
)
_BATCH_SIZE = 2**16
_MAX_TIE_COUNT = 30
_TIE_TOLERANCE = 1e-9  # relative, in squared distance


def compute_color_psnr_db(
    reference: IndexedCloud,
    reference_colors: np.ndarray,
    other: IndexedCloud,
    other_colors: np.ndarray,
    neighbors: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[float, float, float]:
    """The Y, Cb and Cr PSNR of colors (N, 3) in 0..1, each from its worse direction.

    Colors are rounded to 8 bits. Duplicate points are merged, and each point is compared with the
    mean color of its equidistant nearest neighbors. The points must be float64. `neighbors`
    are the two nearest (N, 2) from `reference` and from `other`, if they are already known.
    """
    neighbors = neighbors or (other.find_nearest(reference, 2), reference.find_nearest(other, 2))
    first = reference, _merge_duplicate_colors(reference, reference_colors)
    second = other, _merge_duplicate_colors(other, other_colors)
    errors = np.maximum(
        _compute_ycbcr_mse(*first, *second, neighbors[0]),
        _compute_ycbcr_mse(*second, *first, neighbors[1]),
    )
    y_db, cb_db, cr_db = (compute_psnr_db(float(error), 255**2) for error in errors)
    return y_db, cb_db, cr_db


def _merge_duplicate_colors(cloud: IndexedCloud, colors: np.ndarray) -> np.ndarray:
    """8-bit values (N, 3), in which a first occurrence has the truncated mean of its duplicates."""
    values = np.rint(colors * 255)
    if cloud.is_first.all():
        return values
    counts = np.bincount(cloud.first_indices, minlength=len(values))
    sums = [np.bincount(cloud.first_indices, channel, len(values)) for channel in values.T]
    return np.stack(sums, axis=1) // np.maximum(counts, 1)[:, None]


def _compute_ycbcr_mse(
    queries: IndexedCloud,
    query_colors: np.ndarray,
    targets: IndexedCloud,
    colors: np.ndarray,
    two_nearest: np.ndarray,
) -> np.ndarray:
    """The mean squared errors (3,) of the distinct `queries` from their nearest `targets`."""
    squared_error_sums = np.zeros(3)
    for start in range(0, len(two_nearest), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        neighbors = two_nearest[batch]
        points, matched_colors = queries.points[batch], colors.take(neighbors[:, 0], axis=0)
        has_tie = _find_ties(points, targets, neighbors)[:, 1]
        if has_tie.any():
            neighbors = targets.find_nearest(IndexedCloud(points[has_tie]), _MAX_TIE_COUNT)
            is_tied = _find_ties(points[has_tie], targets, neighbors)
            sums = np.einsum("qk,qkc->qc", is_tied, colors[neighbors])
            matched_colors[has_tie] = np.floor(sums / is_tied.sum(axis=1, keepdims=True) + 0.5)
        errors = (query_colors[batch] - matched_colors)[queries.is_first[batch]] @ RGB_TO_YCBCR.T
        squared_error_sums += np.einsum("qc,qc->c", errors, errors)
    return squared_error_sums / queries.is_first.sum()


def _find_ties(points: np.ndarray, targets: IndexedCloud, neighbors: np.ndarray) -> np.ndarray:
    """A mask (Q, k) of the distinct `neighbors` that are as near as the first."""
    offsets = targets.points.take(neighbors, axis=0) - points[:, None]
    squared_distances = np.einsum("qki,qki->qk", offsets, offsets)
    is_tied = squared_distances <= squared_distances[:, :1] * (1 + _TIE_TOLERANCE)
    is_tied[:, 1:] &= neighbors[:, 1:] != neighbors[:, :1]
    return is_tied
