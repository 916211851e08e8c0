"""Fitting each box's series to its samples, by regularized least squares.

A box's surface covers only part of its projection. The penalty on a coefficient is the cost of its
power, so the fit spends nothing on the empty part, and the receiver need not know where that is.
"""

import numpy as np

from pcwt.codec.attributes.allocation import Terms
from pcwt.codec.attributes.boxes import Boxes
from pcwt.codec.attributes.samples import FIRST_CHANNEL_COLUMN, WEIGHT_COLUMN, Samples
from pcwt.codec.attributes.series import (
    build_grid_cosines,
    interpolate_image,
    locate_position,
    render_series,
)
from pcwt.jit import jit_compile

_ITERATION_COUNT = 4


def fit_series(
    samples: Samples,
    boxes: Boxes,
    terms: Terms,
    means: np.ndarray,
    initial: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    """The coefficients that minimize the weighted squared error plus `penalties * (x - means)^2`.

    `samples.ranges` are those of `boxes`. Every series needs a term. It starts at `initial`.
    """
    starts = np.searchsorted(terms.series, np.arange(terms.series[-1] + 2))
    return _fit_all(*samples, *boxes, starts, terms.frequencies, means, initial, penalties)


@jit_compile
def _fit_all(
    rows: np.ndarray,
    ranges: np.ndarray,
    bounds: np.ndarray,
    axes: np.ndarray,
    starts: np.ndarray,
    frequencies: np.ndarray,
    means: np.ndarray,
    initial: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    coefficients, channel_count = initial.copy(), rows.shape[1] - FIRST_CHANNEL_COLUMN
    for series in range(len(starts) - 1):
        box, channel = divmod(series, channel_count)
        part = slice(starts[series], starts[series + 1])
        _fit_one(
            rows[ranges[box, 0] : ranges[box, 1]],
            bounds[box],
            axes[box],
            FIRST_CHANNEL_COLUMN + channel,
            frequencies[part],
            means[part],
            penalties[part],
            coefficients[part],
        )
    return coefficients


@jit_compile
def _fit_one(
    rows: np.ndarray,
    bounds: np.ndarray,
    axis: int,
    column: int,
    frequencies: np.ndarray,
    means: np.ndarray,
    penalties: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Preconditioned conjugate gradients, which update `coefficients` in place."""
    along_u, along_v = build_grid_cosines(frequencies[:, 0]), build_grid_cosines(frequencies[:, 1])
    height, width = along_u.shape[1], along_v.shape[1]
    u_axis, v_axis = (axis + 1) % 3, (axis + 2) % 3
    u_scale, v_scale = (
        1 / (bounds[1, u_axis] - bounds[0, u_axis]),
        1 / (bounds[1, v_axis] - bounds[0, v_axis]),
    )
    cells, offsets, total = np.empty(len(rows), np.int64), np.empty((len(rows), 2)), 0.0
    for index in range(len(rows)):
        row, u = locate_position((rows[index, u_axis] - bounds[0, u_axis]) * u_scale, height)
        cell, v = locate_position((rows[index, v_axis] - bounds[0, v_axis]) * v_scale, width)
        cells[index], offsets[index, 0], offsets[index, 1] = row * width + cell, u, v
        total += rows[index, WEIGHT_COLUMN]

    problem = rows, cells, offsets, frequencies, along_u, along_v, column
    residual = -_compute_gradient(*problem, coefficients, 1.0) - penalties * (coefficients - means)
    direction, previous_norm = np.zeros(len(means)), 1.0
    for _ in range(_ITERATION_COUNT):
        preconditioned = residual / (total + penalties)
        norm = residual @ preconditioned
        direction = preconditioned + norm / previous_norm * direction
        product = _compute_gradient(*problem, direction, 0.0) + penalties * direction
        curvature = direction @ product
        if not (norm > 1e-12 * total and curvature > 0):
            return
        coefficients += norm / curvature * direction
        residual -= norm / curvature * product
        previous_norm = norm


@jit_compile
def _compute_gradient(
    rows: np.ndarray,
    cells: np.ndarray,
    offsets: np.ndarray,
    frequencies: np.ndarray,
    along_u: np.ndarray,
    along_v: np.ndarray,
    column: int,
    coefficients: np.ndarray,
    target_scale: float,
) -> np.ndarray:
    """The gradient of half the weighted squared error from `target_scale` times the samples."""
    image, width = render_series(frequencies, coefficients, along_u, along_v), along_v.shape[1]
    errors = np.zeros_like(image)
    flat_image, flat_errors = image.reshape(-1), errors.reshape(-1)
    for index in range(len(rows)):
        cell, u, v = cells[index], offsets[index, 0], offsets[index, 1]
        error = (
            interpolate_image(flat_image, cell, width, u, v) - target_scale * rows[index, column]
        )
        error *= rows[index, WEIGHT_COLUMN]
        flat_errors[cell] += error * (1 - u) * (1 - v)
        flat_errors[cell + 1] += error * (1 - u) * v
        flat_errors[cell + width] += error * u * (1 - v)
        flat_errors[cell + width + 1] += error * u * v
    spectrum = along_u @ errors @ along_v.T
    gradient = np.empty(len(coefficients))
    for term in range(len(gradient)):
        gradient[term] = spectrum[frequencies[term, 0], frequencies[term, 1]]
    return gradient
