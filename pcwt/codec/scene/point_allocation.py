"""Dividing the output points among the tiles."""

import numpy as np

from pcwt.codec.scene.layout import COUNT_STEP_OCTAVES

_QUANTIZATION_VARIANCE = COUNT_STEP_OCTAVES**2 / 12
_MAD_TO_STANDARD_DEVIATION = 1.2


def compute_tile_weights(
    count_levels: np.ndarray, depths: np.ndarray, entropies: np.ndarray | None = None
) -> np.ndarray:
    """Weights proportional to the points that each tile should get.

    Coarse count levels alone would make an evenly sampled surface a patchwork of densities. So
    each count moves, within its quantization interval, toward a uniform density, as far as the
    densities agree. `entropies` give each tile's area: their exponential counts its voxels.
    """
    octaves = COUNT_STEP_OCTAVES * count_levels
    if entropies is not None:
        deviations = octaves - (entropies / np.log(2) - 2 * depths)
        deviations -= np.median(deviations)
        variance = (_MAD_TO_STANDARD_DEVIATION * np.median(np.abs(deviations))) ** 2
        shrinkage = _QUANTIZATION_VARIANCE / max(variance, _QUANTIZATION_VARIANCE)
        octaves = octaves - np.clip(
            shrinkage * deviations, *COUNT_STEP_OCTAVES * np.array([-0.5, 0.5])
        )
    return np.exp2(octaves)


def apportion_points(weights: np.ndarray, point_count: int) -> np.ndarray:
    """Integers that sum to `point_count`: one for each weight if possible, then in proportion."""
    minimum = int(point_count >= len(weights))
    remainder = point_count - minimum * len(weights)
    ends = np.round(weights.cumsum() / weights.sum() * remainder).astype(int)
    return minimum + np.diff(ends, prepend=0)
