"""Cropping random cubes from a scene, with the range of sizes that an octree gives."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pcwt.nn.models.tile.config import TILE_EXTENT, TILE_POINT_COUNT
from pcwt.training.augmentation import build_yaw_matrices
from pcwt.training.random_stream import RandomStream
from pcwt.training.tiles.point_ops import compute_extent, compute_morton_codes

_SORT_BIT_COUNT, _ANCHOR_CELL_BIT_COUNT = 10, 7  # Grids of 1024^3 and 128^3 cells.
_ANCHOR_BY_CELL_PROBABILITY = 0.5
_YAW_PROBABILITY = 0.7
_MAX_ANCHOR_OFFSET = 0.99  # From the cube's center, in half sides.
_MIN_SPARSE_POINT_COUNT = 3
_MIN_HALF_SIDE, _MAX_HALF_SIDE = 1e-4, 0.42  # As fractions of the scene's extent.
_MIN_EXTENT = 1e-6
_SIZE_SKEW = 1.25  # Above 1, small cubes are more probable than under a log-uniform size.
_UPRIGHT_PROBABILITY = 0.6


class CropSettings(NamedTuple):
    rotation_probability: float
    """Of an arbitrary orientation. Other cubes are upright."""
    sparse_probability: float
    """Of a sparse cube, from 3 points up to twice the side of the smallest dense cube."""
    min_point_count: int
    """The points in the smallest dense cube."""


def crop_tiles(
    scene: Tensor, tile_count: int, settings: CropSettings, stream: RandomStream
) -> Tensor:
    """Crop tiles (tile_count, TILE_POINT_COUNT, 3) from `scene` (N, 3), scaled to TILE_EXTENT.

    Each cube contains an anchor point of the scene, at a random position within the cube.
    """
    extent = compute_extent(scene).clamp(min=_MIN_EXTENT)
    codes, order = compute_morton_codes(scene, extent / 2**_SORT_BIT_COUNT, _SORT_BIT_COUNT).sort()
    scene = scene[order]
    is_sparse = stream.sample_bernoulli(settings.sparse_probability, tile_count, 1)
    anchors = _sample_anchor_indices(codes, is_sparse[:, 0], stream)
    rotations = _sample_rotations(tile_count, settings.rotation_probability, stream)
    # In float64, the product is not rounded to TF32.
    local = (rotations.flatten(0, 1).double() @ scene.T.double()).float().view(tile_count, 3, -1)
    local -= local.gather(2, anchors.view(-1, 1, 1).expand(-1, 3, 1))
    offsets = stream.sample_uniform(-_MAX_ANCHOR_OFFSET, _MAX_ANCHOR_OFFSET, tile_count, 3, 1)
    # For each tile and point, the smallest half side at which the cube contains the point.
    thresholds = torch.maximum(local / (1 - offsets), local / (-1 - offsets)).amax(dim=1)
    half_sides = _sample_half_sides(thresholds, extent, is_sparse, settings.min_point_count, stream)
    indices = _select_evenly(thresholds <= half_sides)
    tiles = local.gather(2, indices.unsqueeze(1).expand(-1, 3, -1)) / half_sides.unsqueeze(2)
    return (TILE_EXTENT * (tiles + offsets).clamp(-1, 1)).mT


def apply_cube_symmetries(tiles: Tensor, stream: RandomStream) -> Tensor:
    """Permute and mirror the axes of each of `tiles` (B, N, 3). Most keep z as it is."""
    tile_count = len(tiles)
    is_upright = stream.sample_bernoulli(_UPRIGHT_PROBABILITY, tile_count, 1)
    signs = 1 - 2 * stream.sample_bernoulli(0.5, tile_count, 3).float()
    signs[:, 2:] = signs[:, 2:].masked_fill(is_upright, 1)
    sort_keys = stream.sample_unit_interval(tile_count, 3)
    sort_keys[:, 2:] += is_upright
    axes = sort_keys.argsort(dim=1).unsqueeze(1)
    return tiles.gather(2, axes.expand_as(tiles)) * signs.unsqueeze(1)


def _sample_anchor_indices(sorted_codes: Tensor, is_sparse: Tensor, stream: RandomStream) -> Tensor:
    """Sample uniformly over the points, or over occupied cells, which favors sparse regions."""
    tile_count = len(is_sparse)
    cells = sorted_codes >> 3 * (_SORT_BIT_COUNT - _ANCHOR_CELL_BIT_COUNT)
    cell_starts = functional.pad(cells.diff(), (1, 0), value=1).nonzero()[:, 0]
    by_cell = cell_starts[stream.sample_integers(len(cell_starts), tile_count)]
    is_by_cell = stream.sample_bernoulli(_ANCHOR_BY_CELL_PROBABILITY, tile_count) | is_sparse
    return by_cell.where(is_by_cell, stream.sample_integers(len(cells), tile_count))


def _sample_rotations(
    tile_count: int, arbitrary_probability: float, stream: RandomStream
) -> Tensor:
    angles = stream.sample_uniform(0, 2 * math.pi, tile_count)
    upright = build_yaw_matrices(angles * stream.sample_bernoulli(_YAW_PROBABILITY, tile_count))
    arbitrary = stream.sample_orthogonal_matrices(tile_count)
    is_arbitrary = stream.sample_bernoulli(arbitrary_probability, tile_count, 1, 1)
    return arbitrary.where(is_arbitrary, upright)


def _sample_half_sides(
    thresholds: Tensor,
    extent: Tensor,
    is_sparse: Tensor,
    min_point_count: int,
    stream: RandomStream,
) -> Tensor:
    """Sample each cube's half side (B, 1), from `thresholds` (B, N)."""
    smallest = thresholds.topk(min(min_point_count, thresholds.shape[1]), largest=False).values
    min_dense, min_sparse = smallest[:, -1:], smallest[:, :_MIN_SPARSE_POINT_COUNT][:, -1:]
    limit = (_MAX_HALF_SIDE * extent).expand_as(min_dense)
    low = min_sparse.where(is_sparse, min_dense).clamp(_MIN_HALF_SIDE * extent, limit)
    high = (2 * min_dense).clamp(low, limit).where(is_sparse, limit)
    return low * (high / low) ** stream.sample_unit_interval(len(thresholds), 1) ** _SIZE_SKEW


def _select_evenly(mask: Tensor) -> Tensor:
    """TILE_POINT_COUNT evenly spaced indices of the set entries in each row of `mask` (B, N).

    For points in Morton order this is a stratified sample. A row with fewer entries repeats them.
    """
    ranks = mask.cumsum(dim=1, dtype=torch.int32)
    quantiles = (torch.arange(TILE_POINT_COUNT, device=mask.device) + 0.5) / TILE_POINT_COUNT
    return torch.searchsorted(ranks, (quantiles * ranks[:, -1:]).int() + 1)
