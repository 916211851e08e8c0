"""Choosing the boxes and their spectra, by rate and distortion.

Costly boxes are split greedily on the first channel, and the tree is then pruned bottom up.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pcwt.codec.attributes import analysis
from pcwt.codec.attributes.allocation import (
    Spectra,
    compute_weights,
    expand_bandwidths,
    quantize_densities,
)
from pcwt.codec.attributes.boxes import BOTH, LOWER, UPPER, Boxes, Split, split_bounds
from pcwt.codec.attributes.costs import CostModel
from pcwt.codec.attributes.samples import FIRST_CHANNEL_COLUMN, WEIGHT_COLUMN, Samples
from pcwt.codec.attributes.spectrum import (
    BAND_COUNT,
    BANDWIDTH_COUNT,
    count_band_terms,
    get_bands,
)

BOX_BITS_BY_CHANNEL_COUNT = {1: 11.0, 3: 17.0}
"""What the side information spends on a box, on average, without its split."""
_SPLIT_BITS = 4.5
_CHROMA_RATE_FRACTION = 0.2  # Assumed until the boxes are chosen.
_MIN_SPLIT_COST = 3.0  # In the cost of one box's side information.
_MAX_LOSS = 10.0  # The parts of a split that loses more than this, in the same unit, stay whole.
_TYPICAL_RMS_ERROR = 0.03
_MIN_SAMPLE_COUNT = 12
_MAX_ROUND_COUNT = 14
_LOG_CUTOFF_RANGE, _BISECTION_COUNT = (-22.0, 2.0), 10


@dataclass(eq=False)
class _Node:
    bounds: np.ndarray
    start: int
    stop: int
    cost: float
    axis: int
    features: np.ndarray
    split: Split | None = None
    children: list["_Node"] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Partition:
    """`splits` lists the trees in preorder, with None for each box. `samples` are by box."""

    splits: list[Split | None]
    boxes: Boxes
    samples: Samples
    spectra: Spectra
    cutoff: float


class PartitionSearch:
    """Reorders the rows of `samples`, whose ranges are those of `root_bounds`."""

    def __init__(
        self,
        samples: Samples,
        root_bounds: np.ndarray,
        costs: CostModel,
        bandwidth_offsets: list[int],
    ) -> None:
        self._bandwidth_offsets = bandwidth_offsets
        self._rows, self._costs = samples.rows, costs
        self._channel_count = samples.rows.shape[1] - FIRST_CHANNEL_COLUMN
        self._box_bits = BOX_BITS_BY_CHANNEL_COUNT[self._channel_count]
        self._root_bounds, self._root_ranges = root_bounds, samples.ranges
        self._tables = get_bands(), count_band_terms()

    def find_partition(self, value_count: float) -> Partition:
        """The partition for `value_count` real values, side information included."""
        luma_count = value_count * (1 - _CHROMA_RATE_FRACTION * (self._channel_count > 1))
        # The first estimate only has to select the axes, so a typical cutoff serves.
        prices = self._costs.compute_prices(_TYPICAL_RMS_ERROR / value_count**0.5)
        roots = [
            self._build_node(bounds, start, stop, prices)
            for bounds, (start, stop) in zip(self._root_bounds, self._root_ranges, strict=True)
        ]
        box_cost = self._box_bits * self._costs.bit_cost
        nodes, candidates = list(roots), roots
        cutoff = self._fit_luma_cutoff(roots, luma_count)
        for _ in range(_MAX_ROUND_COUNT):
            prices = self._update_costs(nodes, cutoff)
            parents = [
                node
                for node in candidates
                if node.cost > _MIN_SPLIT_COST * box_cost
                and node.stop - node.start >= _MIN_SAMPLE_COUNT
            ]
            if not parents:
                break
            gains = [self._split_node(node, prices) for node in parents]
            nodes += [child for node in parents for child in node.children]
            candidates = [
                child
                for node, gain in zip(parents, gains, strict=True)
                if gain > -_MAX_LOSS * box_cost
                for child in node.children
            ]
            pruned = [node for root in roots for node in self._prune_tree(root)[1]]
            cutoff = (cutoff * self._fit_luma_cutoff(pruned, luma_count)) ** 0.5
        self._update_costs(nodes, cutoff)
        pruned = [node for root in roots for node in self._prune_tree(root)[1]]
        return self._select_spectra(pruned, cutoff, value_count)

    def _build_node(self, bounds: np.ndarray, start: int, stop: int, prices: np.ndarray) -> _Node:
        rows = self._rows[start:stop]
        projection = analysis.select_axis(rows, bounds, FIRST_CHANNEL_COLUMN, *self._tables, prices)
        return _Node(bounds, start, stop, *projection)

    def _update_costs(self, nodes: list[_Node], cutoff: float) -> np.ndarray:
        prices = self._costs.compute_prices(cutoff)
        costs = (np.array([node.features for node in nodes]) @ prices.T).min(axis=1)
        for node, cost in zip(nodes, costs.tolist(), strict=True):
            node.cost = cost
        return prices

    def _split_node(self, node: _Node, prices: np.ndarray) -> float:
        """Gives `node` its best split, and returns by how much that lowers the cost."""
        rows, best_cost = self._rows[node.start : node.stop], np.inf
        for axis in range(3):
            position = analysis.propose_position(rows, node.bounds, axis, axis == node.axis)
            lower, upper = split_bounds(node.bounds, Split(axis, position, BOTH))
            middle = node.start + analysis.partition_rows(rows, axis, lower[1, axis])
            parts = LOWER if middle == node.stop else UPPER if middle == node.start else BOTH
            if parts != BOTH and axis == node.axis:
                continue
            children = [
                self._build_node(bounds, start, stop, prices)
                for bounds, start, stop in ((lower, node.start, middle), (upper, middle, node.stop))
                if start < stop
            ]
            cost = sum(child.cost for child in children) + self._compute_split_cost(len(children))
            if cost < best_cost:
                best_cost, node.split, node.children = cost, Split(axis, position, parts), children
        assert node.split
        if node.split.parts == BOTH:
            axis = node.split.axis
            analysis.partition_rows(rows, axis, node.children[0].bounds[1, axis])
        return node.cost - best_cost

    def _compute_split_cost(self, child_count: int) -> float:
        return self._costs.bit_cost * (_SPLIT_BITS + (child_count - 1) * self._box_bits)

    def _prune_tree(self, node: _Node) -> tuple[float, list[_Node]]:
        """The least cost of a subtree and its nodes in preorder. Its leaves have no split."""
        if node.children:
            costs, subtrees = zip(*map(self._prune_tree, node.children), strict=True)
            cost = sum(costs) + self._compute_split_cost(len(costs))
            if cost < node.cost:
                return cost, [node, *(member for subtree in subtrees for member in subtree)]
        leaf = _Node(node.bounds, node.start, node.stop, node.cost, node.axis, node.features)
        return node.cost, [leaf]

    def _count_tree_values(self, nodes: list[_Node]) -> float:
        """The real values of the side information and of the constant terms."""
        box_count = sum(node.split is None for node in nodes)
        bit_count = self._box_bits * box_count + _SPLIT_BITS * (len(nodes) - box_count)
        return self._costs.values_per_bit * bit_count + self._channel_count * box_count

    def _fit_luma_cutoff(self, nodes: list[_Node], value_count: float) -> float:
        features = np.array([node.features for node in nodes if node.split is None])

        def count_values(cutoff: float) -> float:
            models = (features @ self._costs.compute_prices(cutoff).T).argmin(axis=1)
            return self._costs.count_values(features, models, cutoff).sum()

        term_values = max(value_count - self._count_tree_values(nodes), value_count / 4)
        return _bisect_cutoff(count_values, term_values)

    def _select_spectra(self, nodes: list[_Node], cutoff: float, value_count: float) -> Partition:
        leaves = [node for node in nodes if node.split is None]
        boxes = Boxes(np.array([n.bounds for n in leaves]), np.array([n.axis for n in leaves]))
        ranges = np.array([(node.start, node.stop) for node in leaves])
        weights = np.add.reduceat(self._rows[:, WEIGHT_COLUMN], ranges[:, 0])
        density_levels = quantize_densities(boxes, weights)

        features = np.zeros((self._channel_count, len(leaves), analysis.FEATURE_COUNT))
        prices = self._costs.compute_prices(cutoff)
        for index, node in enumerate(leaves):
            features[0, index] = node.features
            for column in range(FIRST_CHANNEL_COLUMN + 1, self._rows.shape[1]):
                projection = self._rows[node.start : node.stop], node.bounds, node.axis, column
                measured = features[column - FIRST_CHANNEL_COLUMN, index]
                analysis.measure_features(*projection, *self._tables, prices, measured)
        scales = compute_weights(boxes, density_levels) / weights
        features[:, :, : 2 * BAND_COUNT] *= scales[:, None]

        def select_models(cutoff: float) -> tuple[np.ndarray, np.ndarray]:
            costs = features @ self._costs.compute_prices(cutoff).T
            by_channel = costs.reshape(len(features), len(leaves), -1, BANDWIDTH_COUNT)
            costs = np.zeros((2, *by_channel.shape[1:]))
            for channel, offset in enumerate(self._bandwidth_offsets):
                bandwidths = np.maximum(np.arange(BANDWIDTH_COUNT) - offset, 0)
                costs[min(channel, 1)] += by_channel[channel][..., bandwidths]
            slopes = costs.min(axis=3).sum(axis=0).argmin(axis=1)
            return slopes, costs[:, np.arange(len(leaves)), slopes].argmin(axis=2)

        def count_values(cutoff: float) -> float:
            slopes, bandwidths = select_models(cutoff)
            models = (
                BANDWIDTH_COUNT * slopes
                + expand_bandwidths(bandwidths.T, self._bandwidth_offsets).T
            )
            return self._costs.count_values(features, models, cutoff).sum()

        term_values = max(value_count - self._count_tree_values(nodes), 0)
        cutoff = _bisect_cutoff(count_values, term_values)
        slopes, bandwidths = select_models(cutoff)
        spectra = Spectra(slopes, bandwidths.T, density_levels)
        splits = [node.split for node in nodes]
        return Partition(splits, boxes, Samples(self._rows, ranges), spectra, cutoff)


def _bisect_cutoff(count_values: Callable[[float], float], value_count: float) -> float:
    low, high = _LOG_CUTOFF_RANGE
    for _ in range(_BISECTION_COUNT):
        middle = (low + high) / 2
        low, high = (middle, high) if count_values(2**middle) > value_count else (low, middle)
    return 2**high
