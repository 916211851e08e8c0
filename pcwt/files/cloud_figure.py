"""Figures of one cloud or of a comparison, to scale. A scene is also shown from above."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pcwt.geometry.comparison import Comparison, sample_dense_cloud
from pcwt.geometry.matching import find_nearest_indices, find_unique_indices
from pcwt.geometry.outliers import find_outliers
from pcwt.geometry.shape import Shape
from pcwt.geometry.viewing import (
    Viewport,
    build_view_matrix,
    find_ceiling_height,
    find_upright_rotation,
    sample_rows,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

UpOption = Literal["auto", "z", "y"]

MIN_SCENE_POINT_COUNT = 8192
_DPI = 150
_OBJECT_PANEL_PIXELS, _SCENE_PANEL_PIXELS = 520, 800
_OBJECT_VIEWS = {"": (35, 22)}
_SCENE_VIEWS = {"Oblique": (30, 30), "Level": (0, 0), "From above": (0, 90)}
_FRAMING_SAMPLE_COUNT = 32_768
_FRAMING_QUANTILE = 0.005
_MAX_POINT_RADIUS = 4


@dataclass(frozen=True, eq=False)
class _Panel:
    """A cloud to draw in every view: points (N, 3), with RGB (N, 3) or scalar values (N,)."""

    title: str
    points: np.ndarray
    values: np.ndarray | None
    """None for the height."""
    colormap: str = "viridis"
    limits: tuple[float, float] | None = None
    colorbar_label: str | None = None


def is_scene(shape: Shape) -> bool:
    """Whether `shape` is a cloud with enough points to be drawn as a scene."""
    return shape.faces is None and len(shape.points) >= MIN_SCENE_POINT_COUNT


def draw_cloud(shape: Shape, title: str, up: UpOption = "auto") -> "Figure":
    """`shape` in its colors, or else its intensity, or else colored by height."""
    cloud = sample_dense_cloud(shape)
    return _draw_panels(_build_panels([cloud], [title]), is_scene(shape), up)


def draw_comparison(
    comparison: Comparison, titles: Sequence[str], up: UpOption = "auto"
) -> "Figure":
    """Both clouds, and the reference colored by its distance to the other.

    The error map also has the other cloud's points whose error is above its color range.
    """
    reference, other, scores = comparison.reference, comparison.other, comparison.scores
    limit = 1.5 * (scores.p95_error or scores.rms_error or 1)
    is_spurious = comparison.other_distances > limit
    error_panel = _Panel(
        f"Error: RMS {scores.rms_error:.3g}, 95th percentile {scores.p95_error:.3g}",
        np.concatenate([reference.points, other.points[is_spurious]]),
        np.concatenate([comparison.reference_distances, comparison.other_distances[is_spurious]]),
        "turbo",
        (0, limit),
        "Distance to the other cloud",
    )
    panels = [*_build_panels([reference, other], titles), error_panel]
    return _draw_panels(panels, comparison.max_point_count >= MIN_SCENE_POINT_COUNT, up)


def _build_panels(clouds: Sequence[Shape], titles: Sequence[str]) -> list[_Panel]:
    intensities = [cloud.intensity for cloud in clouds if cloud.intensity is not None]
    panels = []
    for cloud, title in zip(clouds, titles, strict=True):
        if cloud.colors is None and len(intensities) == len(clouds):
            lower, upper = np.quantile(intensities[0], [0.01, 0.99])
            panels.append(_Panel(title, cloud.points, cloud.intensity, "cividis", (lower, upper)))
        else:
            panels.append(_Panel(title, cloud.points, cloud.colors))
    return panels


def _draw_panels(panels: Sequence[_Panel], is_scene: bool, up: UpOption) -> "Figure":
    """Each panel in each view. The first panel's inliers set the framing."""
    sample = sample_rows(panels[0].points, _FRAMING_SAMPLE_COUNT)
    sample = sample[~find_outliers(sample)]
    center = np.median(sample, axis=0)
    rotation = find_upright_rotation(sample, "z" if up == "auto" and not is_scene else up)
    sample = (sample - center) @ rotation
    clouds = [(panel.points - center) @ rotation for panel in panels]
    views, size = _OBJECT_VIEWS, _OBJECT_PANEL_PIXELS
    if is_scene:
        views, size = _SCENE_VIEWS, _SCENE_PANEL_PIXELS
    ceiling_height = find_ceiling_height(sample) if is_scene else math.inf
    matrices = [build_view_matrix(*angles) for angles in views.values()]
    viewports = [_fit_viewport(sample @ matrix, size, is_scene) for matrix in matrices]
    heights = [viewport.height for viewport in viewports]
    figure, grid = _create_figure(len(panels), size, heights)
    height_limits = np.quantile(sample[sample[:, 2] <= ceiling_height, 2], [0.01, 0.99])
    first_spacing = _estimate_spacing(clouds[0])
    for panel, points, column in zip(panels, clouds, grid.T, strict=True):
        colors, mappable = _compute_colors(panel, points, height_limits)
        spacing = first_spacing * math.sqrt(len(clouds[0]) / len(points))
        for axes, name, matrix, viewport in zip(column, views, matrices, viewports, strict=True):
            is_cut = ceiling_height < math.inf and views[name][1] > 0
            is_visible = points[:, 2] <= (ceiling_height if is_cut else math.inf)
            projected = points[is_visible] @ matrix
            image = _render_image(viewport, projected, colors[is_visible], spacing, panel)
            _show_image(axes, image, viewport.pixel_size)
            if panel is panels[0]:
                axes.set_ylabel(name + (", without the ceiling" if is_cut else ""), fontsize=10)
        column[0].set_title(_escape_title(panel.title), fontsize=11, parse_math=False)
        if panel.colorbar_label:
            shrink = min(600 / sum(heights), 0.9)
            figure.colorbar(
                mappable,
                ax=list(column),
                label=panel.colorbar_label,
                shrink=shrink,
                extend="max",
                pad=0.01,
            )
    return figure


def _create_figure(panel_count: int, width: int, heights: list[int]) -> tuple["Figure", np.ndarray]:
    """A figure and its axes (views, panels). The views are rows or, for one panel, columns."""
    from matplotlib.figure import Figure

    is_transposed = panel_count == 1
    column_count = len(heights) if is_transposed else panel_count
    row_heights = [max(heights)] if is_transposed else heights
    margins = (60, 40) if is_transposed else (185, 50)  # for the labels, and the colorbar
    size = column_count * (width + 15), sum(row_heights) + 15 * len(row_heights)
    figure = Figure(tuple(np.add(size, margins) / _DPI), _DPI, layout="constrained")
    grid = figure.subplots(len(row_heights), column_count, squeeze=False, height_ratios=row_heights)
    return figure, grid.T if is_transposed else grid


def _fit_viewport(projected: np.ndarray, size: int, is_scene: bool) -> Viewport:
    """A viewport `size` pixels wide about `projected`, without a scene's sparse far tails."""
    lower, upper = projected[:, :2].min(axis=0), projected[:, :2].max(axis=0)
    if is_scene:
        quantiles = np.quantile(
            projected[:, :2], [_FRAMING_QUANTILE, 1 - _FRAMING_QUANTILE], axis=0
        )
        margin = 0.1 * (quantiles[1] - quantiles[0])
        lower, upper = (
            np.maximum(lower, quantiles[0] - margin),
            np.minimum(upper, quantiles[1] + margin),
        )
    width, height = upper - lower
    pixel_size = 1.16 * max(width, height) / size or 1.0
    row_count = min(max(round(1.16 * height / pixel_size) + 50, size // 4), size)
    origin = (lower + upper) / 2 - np.array([size, row_count]) * pixel_size / 2
    return Viewport(origin, pixel_size, row_count, size)


def _estimate_spacing(points: np.ndarray) -> float:
    """The median distance between neighbors on the surface, extrapolated from a sample."""
    sample = sample_rows(points, 8192)
    sample = sample[find_unique_indices(sample)]
    offsets = sample - sample[find_nearest_indices(sample, sample, 5)[:, -1]]
    return float(np.median(np.linalg.norm(offsets, axis=1))) * math.sqrt(len(sample) / len(points))


def _compute_colors(
    panel: _Panel, points: np.ndarray, height_limits: np.ndarray
) -> tuple[np.ndarray, Any]:
    """RGB (N, 3) in 0..1, and the colormap's mappable if one was used."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    if panel.values is not None and panel.values.ndim == 2:
        return panel.values, None
    mappable = ScalarMappable(Normalize(*(panel.limits or height_limits)), panel.colormap)
    values = points[:, 2] if panel.values is None else panel.values
    return mappable.to_rgba(values, bytes=True)[:, :3] / np.float32(255), mappable


def _render_image(
    viewport: Viewport, projected: np.ndarray, colors: np.ndarray, spacing: float, panel: _Panel
) -> np.ndarray:
    """RGB (height, width, 3). A pixel is darkened where it is behind its neighbors."""
    radius = round(min(max(0.7 * spacing / viewport.pixel_size, 1), _MAX_POINT_RADIUS))
    indices = viewport.rasterize_points(projected, radius)
    is_filled = indices >= 0
    image = np.ones((*indices.shape, 3), np.float32)
    depths = np.full(indices.shape, np.inf)
    depths[is_filled] = projected[indices[is_filled], 2] / viewport.pixel_size
    padded = np.pad(depths, 1, constant_values=np.inf)
    neighbors = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    occlusion = sum(np.clip(depths[is_filled] - n[is_filled], 0, 8) for n in neighbors) / 32
    # Colors and errors must stay readable, whereas shading is what shows the form of the rest.
    strength = 0.9 if panel.values is None else 0.25
    shading = np.maximum(1 - strength * np.asarray(occlusion), 0.35)
    image[is_filled] = colors[indices[is_filled]] * shading[:, None]
    return image


def _show_image(axes: "Axes", image: np.ndarray, pixel_size: float) -> None:
    """Draw `image` with a scale bar of 1, 2 or 5 times a power of ten."""
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    axes.imshow(np.rint(image * 255).astype(np.uint8), origin="lower", interpolation_stage="rgba")
    max_length = image.shape[1] * pixel_size / 4
    decade = 10.0 ** math.floor(math.log10(max_length))
    length = max((step for step in (1, 2, 5) if step * decade <= max_length), default=1) * decade
    bar = AnchoredSizeBar(
        axes.transData,
        length / pixel_size,
        f"{length:g}",
        "lower left",
        frameon=False,
        size_vertical=2,
        sep=3,
    )
    axes.add_artist(bar)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_color("0.85")


def _escape_title(title: str) -> str:
    """`title`, which may be a file name, with escapes for the characters that cannot be drawn."""
    return "".join(c if c.isprintable() and ord(c) < 0x530 else ascii(c)[1:-1] for c in title)
