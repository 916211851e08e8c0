"""Thinning the input to weighted samples, so that the encoder's time follows the symbol count."""

from typing import NamedTuple

import numpy as np

from pcwt.jit import jit_compile

_MIN_RESOLUTION, _MAX_RESOLUTION = 16, 1024


class Samples(NamedTuple):
    """`rows` hold x, y, z, a weight and the channels. `ranges` (roots, 2) are each root's rows."""

    rows: np.ndarray
    ranges: np.ndarray


WEIGHT_COLUMN, FIRST_CHANNEL_COLUMN = 3, 4


def average_voxels(
    points: np.ndarray, values: np.ndarray, ranges: np.ndarray, bounds: np.ndarray, count: int
) -> Samples:
    """About `count` means of the points in the roots `bounds`. A weight is a fraction of them.

    Each root's `ranges` of `points` is in Morton order, so a voxel's points are consecutive.
    """
    point_counts = ranges[:, 1] - ranges[:, 0]
    resolutions = np.exp2(np.round(np.log2(point_counts / point_counts.sum() * count) / 2))
    resolutions = np.clip(resolutions, _MIN_RESOLUTION, _MAX_RESOLUTION)
    is_first = _mark_voxel_starts(points, ranges, bounds, resolutions)
    rows, sample_ranges = _average_runs(points, values, ranges, is_first, int(is_first.sum()))
    rows[:, WEIGHT_COLUMN] /= point_counts.sum()
    return Samples(rows, sample_ranges)


@jit_compile
def _mark_voxel_starts(
    points: np.ndarray, ranges: np.ndarray, bounds: np.ndarray, resolutions: np.ndarray
) -> np.ndarray:
    is_first = np.zeros(len(points), np.bool_)
    for root in range(len(ranges)):
        scale, previous = resolutions[root] / (bounds[root, 1, 0] - bounds[root, 0, 0]), -1
        for index in range(ranges[root, 0], ranges[root, 1]):
            key = 0
            for axis in range(3):
                cell = int((points[index, axis] - bounds[root, 0, axis]) * scale)
                key = 2 * _MAX_RESOLUTION * key + cell
            is_first[index], previous = key != previous, key
    return is_first


@jit_compile
def _average_runs(
    points: np.ndarray, values: np.ndarray, ranges: np.ndarray, is_first: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    rows = np.zeros((count, FIRST_CHANNEL_COLUMN + values.shape[1]))
    sample_ranges, row = np.empty_like(ranges), -1
    for root in range(len(ranges)):
        sample_ranges[root, 0] = row + 1
        for index in range(ranges[root, 0], ranges[root, 1]):
            row += is_first[index]
            rows[row, WEIGHT_COLUMN] += 1
            fraction = 1 / rows[row, WEIGHT_COLUMN]
            for axis in range(3):
                rows[row, axis] += fraction * (points[index, axis] - rows[row, axis])
            for channel in range(values.shape[1]):
                column = FIRST_CHANNEL_COLUMN + channel
                rows[row, column] += fraction * (values[index, channel] - rows[row, column])
        sample_ranges[root, 1] = row + 1
    return rows, sample_ranges
