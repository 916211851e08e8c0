"""Evaluating the boxes' series at any points, with a cross-fade at the borders."""

import numpy as np

from pcwt.codec.attributes.allocation import Terms
from pcwt.codec.attributes.boxes import Boxes
from pcwt.codec.attributes.series import (
    build_grid_cosines,
    interpolate_image,
    locate_position,
    render_series,
)
from pcwt.jit import jit_compile

_MARGIN = 0.6  # A box fades out this far beyond its faces, in half cycles of its finest term.
_MAX_RELATIVE_MARGIN = 0.3
_STACK_SIZE = 64


def evaluate_series(
    boxes: Boxes, terms: Terms, coefficients: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """The channels (N, C) at `points`. A point outside every box takes the nearest one's."""
    starts = np.searchsorted(terms.series, np.arange(terms.series[-1] + 2))
    channel_count = (len(starts) - 1) // len(boxes.axes)
    images, layouts = _render_all(starts, terms.frequencies, coefficients)
    frequency_counts = np.maximum.reduceat(terms.frequencies, starts[:-1])[::channel_count] + 1
    spacings = (boxes.face_sides / frequency_counts).min(axis=1, keepdims=True)
    sides = boxes.bounds[:, 1] - boxes.bounds[:, 0]
    margins = np.minimum(_MARGIN * spacings, _MAX_RELATIVE_MARGIN * sides)
    hierarchy = _build_hierarchy(boxes.bounds + margins[:, None] * [[-1], [1]])
    layouts = layouts.reshape(-1, channel_count, 3)
    return _blend_boxes(points, hierarchy, *boxes, margins, images, layouts)


def _build_hierarchy(bounds: np.ndarray) -> np.ndarray:
    """A binary heap of bounding boxes, whose second half starts with `bounds`."""
    size = 1 << (len(bounds) - 1).bit_length()
    hierarchy = np.tile([[np.inf], [-np.inf]], (2 * size, 1, 3))
    hierarchy[size : size + len(bounds)] = bounds
    while size > 1:
        pairs = hierarchy[size : 2 * size].reshape(-1, 2, 2, 3)
        hierarchy[size // 2 : size, 0] = pairs[:, :, 0].min(axis=1)
        hierarchy[size // 2 : size, 1] = pairs[:, :, 1].max(axis=1)
        size //= 2
    return hierarchy


@jit_compile
def _render_all(
    starts: np.ndarray, frequencies: np.ndarray, coefficients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All the images, flat and concatenated, and each one's offset, height and width."""
    images, layouts, size = [], np.empty((len(starts) - 1, 3), np.int64), 0
    for series in range(len(layouts)):
        part = slice(starts[series], starts[series + 1])
        along_u = build_grid_cosines(frequencies[part, 0])
        along_v = build_grid_cosines(frequencies[part, 1])
        image = render_series(frequencies[part], coefficients[part], along_u, along_v)
        layouts[series, 0], layouts[series, 1], layouts[series, 2] = size, len(image), len(image.T)
        images.append(image.reshape(-1))
        size += image.size
    flat = np.empty(size, np.float32)
    for series, pixels in enumerate(images):
        for index, pixel in enumerate(pixels):
            flat[layouts[series, 0] + index] = pixel
    return flat, layouts


@jit_compile
def _blend_boxes(
    points: np.ndarray,
    hierarchy: np.ndarray,
    bounds: np.ndarray,
    axes: np.ndarray,
    margins: np.ndarray,
    images: np.ndarray,
    layouts: np.ndarray,
) -> np.ndarray:
    channels = np.zeros((len(points), layouts.shape[1]))
    stack, found = np.empty(_STACK_SIZE, np.int64), np.empty(len(axes), np.int64)
    for index in range(len(points)):
        point, total = points[index], 0.0
        count = _find_nearest_boxes(point, hierarchy, 0.0, stack, found)
        count = count or _find_nearest_boxes(point, hierarchy, np.inf, stack, found)
        for box in found[:count]:
            weight = 1.0
            for axis in range(3):
                inset = min(point[axis] - bounds[box, 0, axis], bounds[box, 1, axis] - point[axis])
                ramp = min(max(0.5 + 0.5 * inset / margins[box, axis], 1e-3), 1.0)
                weight *= ramp * ramp * (3 - 2 * ramp)
            # A finely resolved box outweighs a coarse neighbor, whose margin reaches far into it.
            u_axis, v_axis = (axes[box] + 1) % 3, (axes[box] + 2) % 3
            weight /= max(margins[box, u_axis], margins[box, v_axis]) ** 2
            total += weight
            u_low, v_low = bounds[box, 0, u_axis], bounds[box, 0, v_axis]
            u_position = (point[u_axis] - u_low) / (bounds[box, 1, u_axis] - u_low)
            v_position = (point[v_axis] - v_low) / (bounds[box, 1, v_axis] - v_low)
            for channel in range(layouts.shape[1]):
                width = layouts[box, channel, 2]
                row, u = locate_position(u_position, layouts[box, channel, 1])
                column, v = locate_position(v_position, width)
                cell = layouts[box, channel, 0] + row * width + column
                value = interpolate_image(images, cell, width, u, v)
                channels[index, channel] += weight / total * (value - channels[index, channel])
    return channels


@jit_compile
def _find_nearest_boxes(
    point: np.ndarray, hierarchy: np.ndarray, limit: float, stack: np.ndarray, found: np.ndarray
) -> int:
    """Writes the boxes at the least squared distance, up to `limit`, and returns their count."""
    first_leaf, count, depth = len(hierarchy) // 2, 0, 1
    stack[0] = 1
    while depth:
        depth -= 1
        node, distance = stack[depth], 0.0
        for axis in range(3):
            low, high = hierarchy[node, 0, axis], hierarchy[node, 1, axis]
            distance += max(low - point[axis], point[axis] - high, 0.0) ** 2
        if distance > limit or distance == np.inf:
            continue
        if node < first_leaf:
            stack[depth], stack[depth + 1] = 2 * node + 1, 2 * node
            depth += 2
        else:
            count = count if distance == limit else 0
            found[count], limit = node - first_leaf, distance
            count += 1
    return count
