"""Choosing the tiles of a scan and their n, by rate and distortion.

Each node is split, sent as a tile at some n, or dropped. The choices minimize distortion plus a
Lagrange multiplier times rate, and the multiplier is bisected to meet the rate. Rates are in real
values, and distortions are contributions to the scan's Chamfer distance in the root's frame.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcwt.codec.scene.layout import N_CLASSES
from pcwt.geometry.octree import MAX_DEPTH, Nodes, Octree
from pcwt.jit import jit_compile

_SPLIT, _DROP = -1, -2
# The layout coder spends about 5.5 bits on a tile. Charging more gives fewer tiles, and so faster
# coding, at about the same distortion.
_SPLIT_BITS, _TILE_BITS = 3.5, 10.0
_DROP_PENALTY = 1.5  # The neighbors of a dropped node arrive with errors of their own.
_DROP_QUERY_COUNT, _DROP_TARGET_COUNT = 12, 256
_MIN_EXPANSION_COUNT = 8
_LOG_MULTIPLIER_RANGE, _BISECTION_COUNT = (-90.0, 0.0), 16


class Tiling(NamedTuple):
    """Tiles in Morton order, with their distortions (tiles, n classes)."""

    nodes: Nodes
    n_classes: np.ndarray
    distortions: np.ndarray
    dropped_distortion: float

    def estimate_distortion(self, n: np.ndarray) -> float:
        """The total at each tile's `n`, interpolating the logarithms."""
        position = np.interp(np.log(n), np.log(N_CLASSES), np.arange(len(N_CLASSES)))
        rows, lower = np.arange(len(n)), np.minimum(position.astype(int), len(N_CLASSES) - 2)
        below, above = self.distortions[rows, lower], self.distortions[rows, lower + 1]
        return float(
            (below * (above / below) ** (position - lower)).sum() + self.dropped_distortion
        )


class _PrunedTree(NamedTuple):
    choices: np.ndarray
    costs: np.ndarray
    is_reached: np.ndarray
    rate: float


class TilingSearch:
    """The explored part of an octree. A child always has a higher index than its parent.

    `estimate_distortions(nodes)` gives (nodes, n classes), with a node's half side as the unit.
    A bit of the layout costs `values_per_bit`.
    """

    def __init__(
        self,
        octree: Octree,
        estimate_distortions: Callable[[Nodes], np.ndarray],
        values_per_bit: float,
    ) -> None:
        self.octree, self._estimate_distortions = octree, estimate_distortions
        self._split_rate = _SPLIT_BITS * values_per_bit
        self._tile_rates = N_CLASSES + _TILE_BITS * values_per_bit
        self._nodes, self._parents, self._is_leaf = octree.root, np.array([-1]), np.array([True])
        self._distortions = self._weigh_distortions(octree.root)
        self._drop_distortions = np.array([np.inf])

    def explore_nodes(self, rate: float, min_cost: float) -> None:
        """Split leaves until each costs under `min_cost` real values, at the multiplier of `rate`.

        A node that costs little more than the layout of its children cannot gain from a split.
        """
        while True:
            multiplier = self.bracket_multiplier(rate)[1]
            costs = self._prune(multiplier).costs
            is_candidate = self._is_leaf & (self._nodes.depths < MAX_DEPTH)
            candidates = np.flatnonzero(is_candidate & (costs > min_cost * multiplier))
            if not len(candidates):
                return
            # The multiplier rises as the tree grows, so only the costliest are split at a time.
            count = max(len(costs) // 4, _MIN_EXPANSION_COUNT)
            self._split_leaves(np.sort(candidates[np.argsort(-costs[candidates])[:count]]))

    def bracket_multiplier(self, rate: float) -> tuple[float, float]:
        """Two close multipliers, whose tilings lie above and within `rate` if both exist."""
        low, high = _LOG_MULTIPLIER_RANGE
        for _ in range(_BISECTION_COUNT):
            middle = (low + high) / 2
            low, high = (middle, high) if self._prune(np.exp(middle)).rate > rate else (low, middle)
        return np.exp(low), np.exp(high)

    def select_tiles(self, multiplier: float) -> Tiling:
        choices, _, is_reached, _ = self._prune(multiplier)
        tiles = np.flatnonzero(is_reached & (choices >= 0))
        tiles = tiles[np.argsort(self._nodes.ranges[tiles, 0])]
        dropped = self._drop_distortions[is_reached & (choices == _DROP)].sum()
        return Tiling(self._nodes[tiles], choices[tiles], self._distortions[tiles], dropped)

    def _weigh_distortions(self, nodes: Nodes) -> np.ndarray:
        weights = nodes.point_counts / len(self.octree.points) * 0.25**nodes.depths
        return self._estimate_distortions(nodes) * weights[:, None]

    def _split_leaves(self, indices: np.ndarray) -> None:
        children, parents = self.octree.split_nodes(self._nodes[indices])
        drop_distances = _measure_drop_distances(self.octree.points, children.ranges, parents)
        drop = _DROP_PENALTY * drop_distances * children.point_counts / len(self.octree.points)
        self._is_leaf[indices] = False
        self._is_leaf = np.concatenate([self._is_leaf, np.ones(len(children), bool)])
        self._nodes = self._nodes.concatenate(children)
        self._parents = np.concatenate([self._parents, indices[parents]])
        self._distortions = np.concatenate([self._distortions, self._weigh_distortions(children)])
        self._drop_distortions = np.concatenate([self._drop_distortions, drop])

    def _prune(self, multiplier: float) -> _PrunedTree:
        tree = self._parents, self._is_leaf, self._distortions, self._drop_distortions
        return _PrunedTree(*_prune_tree(*tree, self._tile_rates, self._split_rate, multiplier))


@jit_compile
def _prune_tree(
    parents: np.ndarray,
    is_leaf: np.ndarray,
    distortions: np.ndarray,
    drop_distortions: np.ndarray,
    tile_rates: np.ndarray,
    split_rate: float,
    multiplier: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Each node's cheapest choice, bottom up. Its cost and rate start as those of a split."""
    count = len(parents)
    choices, rates = np.full(count, _SPLIT), np.full(count, split_rate)
    costs = np.full(count, multiplier * split_rate)
    for node in range(count - 1, -1, -1):
        if is_leaf[node]:
            costs[node] = np.inf
        if drop_distortions[node] < costs[node]:
            choices[node], costs[node], rates[node] = _DROP, drop_distortions[node], 0
        for n_class in range(len(tile_rates)):
            cost = distortions[node, n_class] + multiplier * tile_rates[n_class]
            if cost < costs[node]:
                choices[node], costs[node], rates[node] = n_class, cost, tile_rates[n_class]
        if node:
            costs[parents[node]] += costs[node]
            rates[parents[node]] += rates[node]
    is_reached = np.ones(count, np.bool_)
    for node in range(1, count):
        is_reached[node] = is_reached[parents[node]] and choices[parents[node]] == _SPLIT
    return choices, costs, is_reached, rates[0]


@jit_compile
def _measure_drop_distances(
    points: np.ndarray, ranges: np.ndarray, parents: np.ndarray
) -> np.ndarray:
    """The mean squared distance from a sample of each node's points to its larger siblings.

    It is infinite for the largest, so two nodes are never dropped in favor of each other.
    """
    distances = np.zeros(len(ranges))
    for node in range(len(ranges)):
        start, count = ranges[node, 0], ranges[node, 1] - ranges[node, 0]
        query_count = min(count, _DROP_QUERY_COUNT)
        for rank in range(query_count):
            x, y, z = points[start + (2 * rank + 1) * count // (2 * query_count)]
            nearest = np.inf
            for sibling in range(max(node - 7, 0), min(node + 8, len(ranges))):
                first, last = ranges[sibling, 0], ranges[sibling, 1]
                if parents[sibling] == parents[node] and (last - first, sibling) > (count, node):
                    for index in range(first, last, 1 + (last - first) // _DROP_TARGET_COUNT):
                        dx, dy, dz = (
                            points[index, 0] - x,
                            points[index, 1] - y,
                            points[index, 2] - z,
                        )
                        nearest = min(nearest, dx * dx + dy * dy + dz * dz)
            distances[node] += nearest / query_count
    return distances
