"""Builds a few meshes from boxes and cylinders, or a colored room of them, in meters.

python benchmarks/make_shapes.py shapes/
python benchmarks/make_shapes.py --room room.ply
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import trimesh
from trimesh import creation

import pcwt
from pcwt.geometry.matching import find_unique_indices
from pcwt.geometry.sampling import sample_mesh

ROOM_POINT_SPACING = 0.038
ROOM_WIDTH, ROOM_DEPTH, ROOM_HEIGHT = 4.6, 3.6, 2.5


def build_box(size, center):
    return creation.box(size).apply_translation(center)


def build_revolved(*profile):
    """A surface of revolution about z, from (radius, height) pairs."""
    return creation.revolve(np.array(profile), sections=24)


def build_legs(x, y, height):
    return [
        build_box((0.04, 0.04, height), (*corner, height / 2))
        for corner in product((-x, x), (-y, y))
    ]


def build_chair():
    posts = [build_box((0.04, 0.04, 0.2), (x, 0.2, 0.57)) for x in (-0.2, 0.2)]
    seat, back = (
        build_box((0.46, 0.46, 0.04), (0, 0, 0.45)),
        build_box((0.44, 0.03, 0.3), (0, 0.2, 0.8)),
    )
    return [seat, back, *posts, *build_legs(0.2, 0.2, 0.43)]


def build_table():
    return [build_box((1.4, 0.8, 0.04), (0, 0, 0.74)), *build_legs(0.62, 0.33, 0.72)]


def build_lamp():
    stand = build_revolved((0, 0), (0.1, 0), (0.1, 0.02), (0.015, 0.03), (0.015, 0.36), (0, 0.36))
    return [stand, build_revolved((0.17, 0.3), (0.09, 0.5))]


def build_vase():
    heights = np.linspace(0, 0.4, 12)
    return [build_revolved((0, 0), *zip(0.08 + 0.04 * np.sin(heights * 15), heights, strict=True))]


def build_links():
    ring = creation.torus(0.1, 0.025, major_sections=24, minor_sections=10)
    rotation = trimesh.transformations.rotation_matrix(np.pi / 2, (1, 0, 0))
    return [ring, ring.copy().apply_transform(rotation).apply_translation((0.12, 0, 0))]


def build_rectangle(corner, first_edge, second_edge):
    vertices = corner + np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) @ [first_edge, second_edge]
    return trimesh.Trimesh(vertices, [[0, 1, 2], [0, 2, 3]])


def place_parts(parts, position, degrees=0, scale=1):
    """One mesh of `parts`, scaled, rotated about z and then moved to `position`."""
    rotation = trimesh.transformations.rotation_matrix(np.radians(degrees), (0, 0, 1))
    mesh = trimesh.util.concatenate(parts).apply_scale(scale)
    return mesh.apply_transform(rotation).apply_translation(position)


def build_sofa():
    arms = [build_box((0.18, 0.85, 0.58), (x, 0, 0.29)) for x in (-0.89, 0.89)]
    seat, back = (
        build_box((1.6, 0.65, 0.42), (0, -0.1, 0.21)),
        build_box((1.6, 0.2, 0.85), (0, 0.32, 0.425)),
    )
    return [seat, back, *arms]


def build_shelves():
    sides = [build_rectangle((x, -0.15, 0), (0, 0.3, 0), (0, 0, 1.8)) for x in (-0.45, 0.45)]
    heights = np.linspace(0.05, 1.8, 6)
    return sides + [build_rectangle((-0.45, -0.15, z), (0.9, 0, 0), (0, 0.3, 0)) for z in heights]


def paint_floor(points):
    """Planks along x, with a round, striped rug."""
    plank_shades = 0.85 + 0.15 * np.sin(7 * np.floor(points[:, 1] / 0.2))
    colors = plank_shades[:, None] * (0.76, 0.58, 0.38)
    radii = np.linalg.norm(points[:, :2] - (2.7, 1.45), axis=1)
    stripes = np.array([(0.62, 0.16, 0.14), (0.9, 0.82, 0.66)])[(radii / 0.24).astype(int) % 2]
    return np.where(radii[:, None] < 1.2, stripes, colors)


def paint_back_wall(points):
    """A painting of hills under a sky."""
    x, _, z = points.T
    is_hill = z < 1.6 + 0.12 * np.sin(6 * x)
    painting = np.where(is_hill[:, None], (0.25, 0.52, 0.24), (0.45, 0.68, 0.9))
    is_painting = (np.abs(x - 1.6) < 0.65) & (np.abs(z - 1.7) < 0.4)
    return np.where(is_painting[:, None], painting, (0.88, 0.84, 0.74))


def build_room():
    """A floor, two walls, a window opening and furniture, as a colored cloud."""
    width, depth, height = (ROOM_WIDTH, 0, 0), (0, ROOM_DEPTH, 0), (0, 0, ROOM_HEIGHT)
    window_wall = [
        build_rectangle((0, y, z), (0, y_length, 0), (0, 0, z_length))
        for y, y_length, z, z_length in [
            (0, 0.9, 0, ROOM_HEIGHT),
            (2.2, ROOM_DEPTH - 2.2, 0, ROOM_HEIGHT),
            (0.9, 1.3, 0, 0.9),
            (0.9, 1.3, 2.1, ROOM_HEIGHT - 2.1),
        ]
    ]
    wood = (0.42, 0.26, 0.14)
    surfaces = [
        (build_rectangle((0, 0, 0), width, depth), paint_floor),
        (build_rectangle(depth, width, height), paint_back_wall),
        (trimesh.util.concatenate(window_wall), (0.56, 0.7, 0.68)),
        (place_parts(build_sofa(), (1.6, 3.1, 0)), (0.2, 0.33, 0.58)),
        (place_parts(build_shelves(), (3.8, 3.42, 0)), wood),
        (place_parts(build_table(), (2.7, 1.45, 0), 10), wood),
        (place_parts(build_chair(), (1.75, 1.25, 0), 100), (0.85, 0.62, 0.15)),
        (place_parts(build_chair(), (3.65, 1.65, 0), -70), (0.85, 0.62, 0.15)),
        (place_parts(build_vase(), (2.7, 1.45, 0.76)), (0.1, 0.55, 0.6)),
        (place_parts(build_lamp(), (0.32, 3.2, 0), scale=(1.5, 1.5, 3.4)), (0.95, 0.8, 0.5)),
    ]
    rng, points, colors = np.random.default_rng(0), [], []
    for mesh, paint in surfaces:
        sample_count = round(40 * mesh.area / ROOM_POINT_SPACING**2)
        sample = sample_mesh(pcwt.Shape(mesh.vertices, mesh.faces), sample_count, rng)
        # The point nearest to the center of each grid cell, for an even density.
        scaled = sample.points / ROOM_POINT_SPACING
        order = np.argsort(np.linalg.norm(scaled % 1 - 0.5, axis=1), kind="stable")
        sample = sample.select_points(order[find_unique_indices(np.floor(scaled[order]))])
        lighting = np.abs(sample.normals) @ (0.72, 0.86, 1)
        base_colors = paint(sample.points) if callable(paint) else paint
        points.append(sample.points)
        colors.append(lighting.clip(max=1)[:, None] * base_colors)
    return pcwt.Shape(np.concatenate(points), colors=np.concatenate(colors))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path, help="a directory, or with --room a cloud")
    parser.add_argument("--room", action="store_true", help="build the room, not the meshes")
    options = parser.parse_args()
    if options.room:
        pcwt.write_cloud(options.output, build_room())
        print(options.output)
        return
    options.output.mkdir(parents=True, exist_ok=True)
    for build in (build_chair, build_table, build_lamp, build_vase, build_links):
        path = options.output / f"{build.__name__.removeprefix('build_')}.ply"
        trimesh.util.concatenate(build()).export(path, encoding="ascii")
        print(path)


if __name__ == "__main__":
    main()
