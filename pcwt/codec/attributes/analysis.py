"""A fast estimate of a box's spectrum, and the search for the best way to split it."""

import numpy as np

from pcwt.codec.attributes.boxes import SPLIT_POSITION_COUNT
from pcwt.codec.attributes.samples import WEIGHT_COLUMN
from pcwt.codec.attributes.series import build_cosines, interpolate_image, locate_position
from pcwt.codec.attributes.spectrum import BAND_COUNT, BANDWIDTH_COUNT, MAX_ASPECT, MAX_FREQUENCY
from pcwt.jit import jit_compile

FEATURE_COUNT = 3 * BAND_COUNT + 1
"""A box's features, in which its cost is linear. For each band: the energy, the energy scaled up
to the covered part of the projection, and the number of terms. Then the error that these miss."""
_SAMPLES_PER_PIXEL = 1.5
_MAX_IMAGE_SIDE = 48
_MAX_AXIS_VARIANCE_RATIO = 2.5  # An axis with more variance than this times the least is not tried.
_MIN_CROP = 3  # In split positions.


@jit_compile
def measure_features(
    rows: np.ndarray,
    bounds: np.ndarray,
    axis: int,
    column: int,
    bands: np.ndarray,
    term_counts: np.ndarray,
    prices: np.ndarray,
    features: np.ndarray,
) -> float:
    """Writes the `features` of one `column` of the samples, and returns their least cost.

    `prices` (models, features) are the cost of each spectrum model for a unit of each feature.
    """
    u_axis, v_axis = (axis + 1) % 3, (axis + 2) % 3
    u_low, v_low = bounds[0, u_axis], bounds[0, v_axis]
    u_side, v_side = bounds[1, u_axis] - u_low, bounds[1, v_axis] - v_low
    aspect = MAX_ASPECT + min(max(round(2 * np.log2(u_side / v_side)), -MAX_ASPECT), MAX_ASPECT)
    resolution = np.sqrt(len(rows) / _SAMPLES_PER_PIXEL / (u_side * v_side))
    resolution = min(resolution, _MAX_IMAGE_SIDE / max(u_side, v_side))
    height, width = max(round(resolution * u_side), 2), max(round(resolution * v_side), 2)
    u_scale, v_scale = height / u_side, width / v_side

    image, weights = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    for index in range(len(rows)):
        u = min(max(int((rows[index, u_axis] - u_low) * u_scale), 0), height - 1)
        v = min(max(int((rows[index, v_axis] - v_low) * v_scale), 0), width - 1)
        image[u, v] += rows[index, WEIGHT_COLUMN] * rows[index, column]
        weights[u, v] += rows[index, WEIGHT_COLUMN]
    total, coverage = weights.sum(), np.count_nonzero(weights) / weights.size
    _fill_image(image, weights)
    along_u = build_cosines((np.arange(height) + 0.5) / height, min(height, MAX_FREQUENCY))
    along_v = build_cosines((np.arange(width) + 0.5) / width, min(width, MAX_FREQUENCY))
    spectrum = along_u @ image @ along_v.T

    features[:] = 0
    for u in range(len(along_u)):
        for v in range(u == 0, len(along_v)):
            features[bands[aspect, u, v]] += spectrum[u, v] ** 2
    for band in range(BAND_COUNT):
        features[band] *= total / image.size**2
        features[BAND_COUNT + band] = features[band] / coverage
        features[2 * BAND_COUNT + band] = term_counts[aspect, band]
    costs = prices @ features
    model = costs.argmin()

    # The spectrum misses layers that overlap in the projection, so the error is also measured.
    bandwidth = model % BANDWIDTH_COUNT
    for u in range(len(along_u)):
        for v in range(u == 0, len(along_v)):
            spectrum[u, v] *= bands[aspect, u, v] < bandwidth
    lowpass = (along_u.T @ spectrum @ along_v).reshape(-1)
    error = -features[BAND_COUNT + bandwidth : 2 * BAND_COUNT].sum()
    u_scale, v_scale = u_scale / (height - 1), v_scale / (width - 1)
    u_low, v_low = u_low + u_side / (2 * height), v_low + v_side / (2 * width)
    normalization = 1 / image.size
    for index in range(len(rows)):
        row, u_offset = locate_position((rows[index, u_axis] - u_low) * u_scale, height)
        cell, v_offset = locate_position((rows[index, v_axis] - v_low) * v_scale, width)
        value = normalization * interpolate_image(
            lowpass, row * width + cell, width, u_offset, v_offset
        )
        error += rows[index, WEIGHT_COLUMN] * (value - rows[index, column]) ** 2
    features[-1] = error
    return costs[model] + prices[model, -1] * error


@jit_compile
def _fill_image(image: np.ndarray, weights: np.ndarray) -> None:
    """Divides the sums in `image` by `weights`, and fills the empty pixels from a pyramid."""
    pyramid = [(image, weights)]
    while image.size > 1:
        shape = (image.shape[0] + 1) // 2, (image.shape[1] + 1) // 2
        coarse, coarse_weights = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        for u in range(image.shape[0]):
            for v in range(image.shape[1]):
                coarse[u >> 1, v >> 1] += image[u, v]
                coarse_weights[u >> 1, v >> 1] += weights[u, v]
        image, weights = coarse, coarse_weights
        pyramid.append((image, weights))
    image[0, 0] /= weights[0, 0]
    for level in range(len(pyramid) - 2, -1, -1):
        (image, weights), coarse = pyramid[level], pyramid[level + 1][0]
        for u in range(image.shape[0]):
            near_u, far_u = u >> 1, min(max((u >> 1) + 2 * (u & 1) - 1, 0), coarse.shape[0] - 1)
            for v in range(image.shape[1]):
                if weights[u, v] > 0:
                    image[u, v] /= weights[u, v]
                    continue
                near_v, far_v = v >> 1, min(max((v >> 1) + 2 * (v & 1) - 1, 0), coarse.shape[1] - 1)
                near = 3 * coarse[near_u, near_v] + coarse[near_u, far_v]
                image[u, v] = (3 * near + 3 * coarse[far_u, near_v] + coarse[far_u, far_v]) / 16


@jit_compile
def select_axis(
    rows: np.ndarray,
    bounds: np.ndarray,
    column: int,
    bands: np.ndarray,
    term_counts: np.ndarray,
    prices: np.ndarray,
) -> tuple[float, int, np.ndarray]:
    """The cost, the depth axis and the features of the cheapest projection."""
    sums, squares = np.zeros(3), np.zeros(3)
    for index in range(len(rows)):
        for axis in range(3):
            offset = rows[index, axis] - rows[0, axis]
            sums[axis] += offset
            squares[axis] += offset * offset
    variances = np.abs(squares - sums * sums / len(rows))
    best = np.inf, 0, np.empty(0)
    for axis in range(3):
        if variances[axis] <= _MAX_AXIS_VARIANCE_RATIO * variances.min():
            features = np.empty(FEATURE_COUNT)
            cost = measure_features(
                rows, bounds, axis, column, bands, term_counts, prices, features
            )
            if cost < best[0]:
                best = cost, axis, features
    return best


@jit_compile
def propose_position(rows: np.ndarray, bounds: np.ndarray, axis: int, is_depth: bool) -> int:
    """Where to split: between layers along the depth axis; else to crop, or in the middle."""
    scale = SPLIT_POSITION_COUNT / (bounds[1, axis] - bounds[0, axis])
    low, high = np.inf, -np.inf
    for index in range(len(rows)):
        low, high = min(low, rows[index, axis]), max(high, rows[index, axis])
    low, high = (low - bounds[0, axis]) * scale, (high - bounds[0, axis]) * scale
    below, above = int(low), SPLIT_POSITION_COUNT - 1 - int(high)
    if is_depth:
        position = round((low + high) / 2)
    elif max(below, above) >= _MIN_CROP:
        position = below if below > above else SPLIT_POSITION_COUNT - above
    else:
        position = SPLIT_POSITION_COUNT // 2
    return min(max(position, 1), SPLIT_POSITION_COUNT - 1)


@jit_compile
def partition_rows(rows: np.ndarray, axis: int, plane: float) -> int:
    """Moves the rows below `plane` to the front, and returns their count."""
    count = 0
    for index in range(len(rows)):
        if rows[index, axis] < plane:
            for column in range(rows.shape[1]):
                rows[count, column], rows[index, column] = rows[index, column], rows[count, column]
            count += 1
    return count
