"""Synthetic shapes: organic and mechanical unions of superellipsoids, and terrain."""

import numpy as np
from scipy.spatial.transform import Rotation

from pcwt.geometry.sampling import INPUT_POINT_COUNT


def generate_shapes(count: int, rng: np.random.Generator) -> np.ndarray:
    """Surface samples (count, 2048, 3), about a unit across."""
    shapes = np.empty((count, INPUT_POINT_COUNT, 3), np.float32)
    for shape in shapes:
        shape[:] = _generate_terrain(rng) if rng.random() < 0.15 else _generate_solid(rng)
    return shapes


def _generate_terrain(rng: np.random.Generator) -> np.ndarray:
    ground = rng.uniform(-1, 1, (INPUT_POINT_COUNT, 2)) * [1, rng.uniform(0.3, 1)]
    frequencies = rng.normal(0, 3, (2, 8))
    amplitudes = rng.normal(0, rng.uniform(0, 0.25), 8) / (1 + np.hypot(*frequencies))
    return np.column_stack(
        [ground, np.sin(ground @ frequencies + rng.uniform(0, 7, 8)) @ amplitudes]
    )


def _generate_solid(rng: np.random.Generator) -> np.ndarray:
    """Sample the surface of a union of superellipsoids, each centered on the earlier ones."""
    is_mechanical = rng.random() < 0.3
    surface_points, areas = np.empty((0, 3)), np.empty(0)
    solids: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    for part in range(rng.integers(1, 10)):
        radii = rng.uniform(0.25, 0.7, 3) if part == 0 else np.exp(rng.uniform(-3.2, -0.6, 3))
        center = surface_points[rng.integers(len(surface_points))] if part else np.zeros(3)
        rotation = (
            np.eye(3) if is_mechanical else Rotation.from_quat(rng.normal(size=4)).as_matrix()
        )
        solid = (
            center,
            radii[:, None] * rotation,
            rng.choice([2.0, 12.0] if is_mechanical else [2, 2.5], 2),
        )
        points, weights = _sample_superellipsoid(
            *solid, 3 * INPUT_POINT_COUNT if part == 0 else INPUT_POINT_COUNT, rng
        )
        for other in solids:
            weights = weights * (_compute_gauge(points, *other) > 1)
        surface_points = np.concatenate([surface_points, points])
        areas = np.concatenate(
            [areas * (_compute_gauge(surface_points[: len(areas)], *solid) > 1), weights]
        )
        surface_points, areas = surface_points[areas > 0], areas[areas > 0]
        solids.append(solid)
    # Systematic sampling repeats fewer points than independent samples would.
    area_offsets = (
        (np.arange(INPUT_POINT_COUNT) + rng.random()) * areas.sum() / (INPUT_POINT_COUNT + 1e-6)
    )
    return rng.permutation(surface_points[np.searchsorted(areas.cumsum(), area_offsets)])


def _compute_gauge(
    points: np.ndarray, center: np.ndarray, axes: np.ndarray, powers: np.ndarray
) -> np.ndarray:
    """Below 1 inside the superellipsoid, and proportional to the distance from its center."""
    x, y, z = np.abs((points - center) @ np.linalg.inv(axes)).T
    xy_power, z_power = powers
    return ((x**xy_power + y**xy_power) ** (z_power / xy_power) + z**z_power) ** (1 / z_power)


def _sample_superellipsoid(
    center: np.ndarray, axes: np.ndarray, powers: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points on a superellipsoid, and the area that each represents."""
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    tangent = np.cross(directions, [0, 0, 1])
    tangent /= np.linalg.norm(tangent, axis=1, keepdims=True)
    step = 1e-4
    rays = np.concatenate(
        [directions + step * d for d in (0, tangent, np.cross(directions, tangent))]
    )
    rays = rays @ axes
    points, a, b = np.split(rays / _compute_gauge(rays, np.zeros(3), axes, powers)[:, None], 3)
    return center + points, np.linalg.norm(np.cross(a - points, b - points), axis=1) / count
