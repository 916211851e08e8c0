"""Two-dimensional cosine series on the unit square, rendered on a grid and interpolated."""

import numpy as np

from pcwt.jit import jit_compile

_OVERSAMPLING = 3  # Grid intervals for each half cycle of the highest frequency.


@jit_compile
def build_cosines(positions: np.ndarray, frequency_count: int) -> np.ndarray:
    """Float32 cosines (frequencies, positions) of unit mean square on [0, 1]."""
    cosines = np.ones((frequency_count, len(positions)), np.float32)
    for index, position in enumerate(positions):
        first = np.cos(np.pi * position)
        previous, current = 1.0, first
        for frequency in range(1, frequency_count):
            cosines[frequency, index] = np.sqrt(2) * current
            previous, current = current, 2 * first * current - previous
    return cosines


@jit_compile
def build_grid_cosines(frequencies: np.ndarray) -> np.ndarray:
    """The cosines up to the highest of `frequencies`, on a grid that includes both ends."""
    highest = frequencies.max()
    interval_count = _OVERSAMPLING * highest + 1
    return build_cosines(np.arange(interval_count + 1) / interval_count, highest + 1)


@jit_compile
def render_series(
    frequencies: np.ndarray, coefficients: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The image of a series. `rows` and `columns` are the cosines along its two axes."""
    spectrum = np.zeros((len(rows), len(columns)), np.float32)
    for term in range(len(coefficients)):
        spectrum[frequencies[term, 0], frequencies[term, 1]] = coefficients[term]
    return rows.T @ (spectrum @ columns)


@jit_compile
def locate_position(position: float, size: int) -> tuple[int, float]:
    """The interval that holds `position`, clamped to [0, 1], among `size` nodes, and the offset."""
    scaled = min(max(position, 0.0), 1.0) * (size - 1)
    index = min(int(scaled), size - 2)
    return index, scaled - index


@jit_compile
def interpolate_image(image: np.ndarray, start: int, width: int, u: float, v: float) -> float:
    """Bilinear interpolation in the cell at index `start` of a flat image, at offsets `u`, `v`."""
    top = image[start] + v * (image[start + 1] - image[start])
    bottom = image[start + width] + v * (image[start + width + 1] - image[start + width])
    return top + u * (bottom - top)
