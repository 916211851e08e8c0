"""Planning a transmission: the root cube, the tiles and each tile's n."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pcwt.codec.scene.framing import SceneFraming
from pcwt.codec.scene.layout import Layout, quantize_point_counts
from pcwt.codec.scene.tile_network import TileNetwork
from pcwt.codec.scene.tiling import Tiling, TilingSearch
from pcwt.coding.message import count_message_symbols
from pcwt.errors import PcwtError
from pcwt.geometry.normalization import MIN_EXTENT, NormalizationTransform, UpAxis, rotate_to_z_up
from pcwt.geometry.octree import Nodes, Octree
from pcwt.symbols import snr_db_to_noise_variance

_MIN_SPLIT_COST = 160.0  # In real values.
_HEADER_BYTE_COUNT = 2
_VALUES_PER_LAYOUT_BYTE = 200  # Typical; it only sets where the code's rate is read.
_RATE_BACKOFF = 0.8
_MAX_ATTEMPT_COUNT = 12
_ROOT_MARGIN = 0.006  # Of the longest side. A wall exactly on a tile's face decodes badly.
# The steps of the R4 low-discrepancy sequence: the powers of 1 / x, where x^5 = x + 1.
_R4_STEPS = 1.1673039782614187 ** -np.arange(1.0, 5)


@dataclass(frozen=True)
class LinkBudget:
    """Tiles are chosen for `snr_db`, and the layout is protected for `layout_snr_db`.

    `attribute_symbol_count` symbols are reserved, and the geometry gets the rest.
    """

    framing: SceneFraming
    snr_db: float
    layout_snr_db: float
    attribute_symbol_count: int = 0

    def compute_rates(self) -> tuple[float, float]:
        """The real values left after the layout's fixed cost, and the cost of each further bit."""
        symbol_count = self.framing.symbol_count
        byte_count = 32 + 2 * symbol_count // _VALUES_PER_LAYOUT_BYTE
        single, double = (
            2 * count_message_symbols(count, self.layout_snr_db, symbol_count)
            for count in (byte_count, 2 * byte_count)
        )
        per_byte = (double - single) / byte_count
        fixed_cost = max(single - (byte_count - _HEADER_BYTE_COUNT) * per_byte, 0)
        return 2 * (symbol_count - self.attribute_symbol_count) - fixed_cost, per_byte / 8

    def count_tile_symbols(self, layout: Layout) -> int:
        """The symbols that `layout` leaves for its tiles; negative if it does not fit."""
        byte_count = len(self.framing.pack_layout(layout))
        analog_count = self.framing.count_analog_symbols(byte_count, self.layout_snr_db)
        return analog_count - self.attribute_symbol_count


@dataclass(frozen=True, eq=False)
class ScenePlan:
    """`placement` maps the root cube to [-1, 1]^3. `distortion` estimates the CD in input units."""

    placement: NormalizationTransform
    octree: Octree
    nodes: Nodes
    layout: Layout
    n: np.ndarray
    distortion: float


def generate_placements(
    points: np.ndarray, up: UpAxis, name: str
) -> Iterator[NormalizationTransform]:
    """Root cubes that hold `points`: the smallest, then an endless spread of sizes and offsets."""
    low = np.array([column.min() for column in points.T])
    extents = np.array([column.max() for column in points.T]) - low
    if extents.max() < MIN_EXTENT:
        raise PcwtError(f"{name}: all its points coincide, so it has no shape")
    margin = _ROOT_MARGIN * extents.max()
    low, extents, position = low - margin, extents + 2 * margin, np.zeros(4)
    while True:
        side = extents.max() * 2 ** position[0]
        # Half of the offsets align a face with the points, which tends to need fewer tiles.
        offsets = (side - extents) * np.clip(2 * position[1:] - 0.5, 0, 1)
        x, y, z = (low - offsets + side / 2).tolist()
        yield NormalizationTransform((x, y, z), float(side / 2), up)
        position = (position + _R4_STEPS) % 1


def build_octree(points: np.ndarray, placement: NormalizationTransform) -> Octree:
    """Points outside the root cube of `placement` are moved onto its faces."""
    normalized = np.subtract(points, placement.centre, order="C")
    normalized /= placement.scale
    return Octree(rotate_to_z_up(normalized.clip(-1, 1, out=normalized), placement.up))


def plan_scene(
    network: TileNetwork, points: np.ndarray, placement: NormalizationTransform, budget: LinkBudget
) -> ScenePlan:
    """The best tiling of `points` (N, 3) under the root cube of `placement`."""
    octree = build_octree(points, placement)
    variance = snr_db_to_noise_variance(budget.snr_db)
    rate, values_per_bit = budget.compute_rates()
    estimate = partial(network.estimate_distortions, octree, variance=variance)
    search = TilingSearch(octree, estimate, values_per_bit)
    search.explore_nodes(rate, _MIN_SPLIT_COST)

    def build_plan(tiling: Tiling) -> ScenePlan | None:
        nodes = tiling.nodes
        counts = quantize_point_counts(nodes.point_counts, len(points))
        layout = Layout(nodes.depths, nodes.cells, tiling.n_classes, *counts)
        symbol_count = budget.count_tile_symbols(layout)
        if symbol_count < layout.min_symbol_count:
            return None
        n = layout.allocate_symbols(symbol_count)
        distortion = tiling.estimate_distortion(n) * placement.scale**2
        return ScenePlan(placement, octree, nodes, layout, n, distortion)

    for attempt in range(_MAX_ATTEMPT_COUNT):
        multipliers = search.bracket_multiplier(rate * _RATE_BACKOFF**attempt)
        if plans := list(filter(None, map(build_plan, map(search.select_tiles, multipliers)))):
            return min(plans, key=lambda plan: plan.distortion)
    raise PcwtError(
        f"n={2 * budget.framing.symbol_count} cannot hold a layout that survives "
        f"{budget.layout_snr_db:g} dB; raise `n` or `snr_db`"
        + (", or lower `attribute_fraction`" if budget.attribute_symbol_count else "")
    )
