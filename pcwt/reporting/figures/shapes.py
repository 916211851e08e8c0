"""Images of reconstructions."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pcwt.files.images import draw_clouds
from pcwt.geometry.sampling import INPUT_POINT_COUNT
from pcwt.model_store import load_fallback_cloud
from pcwt.reporting.figures.style import COLORS
from pcwt.reporting.results import FigureArrays

_ELEVATION_DEG, _AZIMUTH_DEG = 22, -55


def plot_gallery(columns: list[dict[str, Any]], arrays: FigureArrays) -> Figure:
    """A row for each shape: the input, and then each method's reconstruction."""
    clouds = np.stack([arrays["inputs"], *(arrays[column["array"]] for column in columns)], axis=1)
    figure = draw_clouds(list(clouds), ["Input", *(column["label"] for column in columns)])
    for axes, cloud in zip(figure.axes, np.concatenate(clouds), strict=True):
        axes.title.set_fontsize(15)
        if np.array_equal(cloud[:INPUT_POINT_COUNT], load_fallback_cloud()):
            axes.collections[0].set_visible(False)
            axes.text(0, 0, "lost", color="0.4", fontsize=15, ha="center", va="center")
    return figure


def plot_folding(figure_entry: dict[str, Any], arrays: FigureArrays) -> Figure:
    """The flat grid, one patch folded from it, every center, and all patches together."""
    patches = arrays[figure_entry["array"]]
    centers, folded = patches[:, 0], patches[:, 1:]
    side = math.isqrt(folded.shape[1])
    patch_index = _select_patch(folded)
    figure = Figure(figsize=(9, 2.6))
    grid_axes = figure.add_subplot(1, 4, 1, aspect="equal", xlim=(-1.6, 1.6), ylim=(-1.6, 1.6))
    ticks = np.linspace(-1, 1, side)
    _draw_mesh(grid_axes, np.stack(np.meshgrid(ticks, ticks, indexing="ij"), axis=-1))
    grid_axes.set_axis_off()
    grid_axes.set_title(f"The {side} x {side} grid")

    def add_3d_axes(position: int, title: str, points: np.ndarray) -> Any:
        axes: Any = figure.add_subplot(1, 4, position, projection="3d", computed_zorder=False)
        midpoint, half_extent = (
            (points.max(0) + points.min(0)) / 2,
            np.ptp(points, axis=0).max() / 2,
        )
        for name, center in zip("xyz", midpoint, strict=True):
            axes.set(
                **{f"{name}lim": (center - half_extent, center + half_extent), f"{name}ticks": []}
            )
        axes.set_box_aspect((1, 1, 1), zoom=1.1)
        axes.view_init(_ELEVATION_DEG, _AZIMUTH_DEG)
        axes.set_title(title)
        return axes

    patch = folded[patch_index] - folded[patch_index].mean(axis=0)
    patch = patch @ np.linalg.svd(patch).Vh[[0, 2, 1]].T  # Upright, so that it is not seen edge on.
    _draw_mesh(add_3d_axes(2, "Folded into one patch", patch), patch.reshape(side, side, 3))
    all_points = folded.reshape(-1, 3)
    axes = add_3d_axes(3, f"{len(centers)} centers", all_points)
    axes.scatter(*centers.T, s=7, color=COLORS[1], linewidths=0)
    axes.scatter(*centers[patch_index], s=25, color=COLORS[0], linewidths=0)
    axes = add_3d_axes(4, f"{len(all_points):,} points", all_points)
    axes.scatter(*all_points.T, s=2, color=COLORS[1], linewidths=0)
    axes.scatter(*folded[patch_index].T, s=6, color=COLORS[0], linewidths=0, depthshade=False)
    return figure


def _select_patch(patches: np.ndarray) -> int:
    """The index of the flattest and roundest of `patches` (C, G, 3) that faces the viewer."""
    elevation, azimuth = np.radians([_ELEVATION_DEG, _AZIMUTH_DEG])
    viewer = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)])
    centroids = patches.mean(axis=1)
    length, width, thickness = np.linalg.svdvals(patches - centroids[:, None]).T
    return int(np.argmax((width - thickness) / length * (centroids @ viewer > 0)))


def _draw_mesh(axes: Axes, nodes: np.ndarray) -> None:
    """A grid (side, side, 2 or 3) as its rows and columns."""
    for line in (*nodes, *nodes.swapaxes(0, 1)):
        axes.plot(*line.T, marker="o", color=COLORS[0], linewidth=0.8, markersize=3)
