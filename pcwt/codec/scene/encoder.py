"""From a scan to symbols."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from pcwt.codec.attributes.encoder import encode_attributes
from pcwt.codec.scene.layout import Layout
from pcwt.codec.scene.planning import LinkBudget, generate_placements, plan_scene
from pcwt.codec.scene.scan import Scan
from pcwt.codec.scene.tile_network import TileNetwork
from pcwt.codec.scene.tile_search import TileSearch
from pcwt.geometry.normalization import NormalizationTransform, UpAxis
from pcwt.geometry.octree import Nodes, Octree

ProgressCallback = Callable[[float], None]
"""Receives the fraction of the work that is done."""

# `best` tries fewer root cubes for a large n, where they differ less, and for many points.
_MIN_ROOT_COUNT, _MAX_ROOT_COUNT = 3, 16
_ROOT_VALUE_BUDGET, _ROOT_POINT_BUDGET = 1_000_000, 10_000_000
_ENCODING_COST, _SEARCH_COST = 2, 70  # Relative to planning under one root cube.


def encode_tiles(
    network: TileNetwork,
    scan: Scan,
    budget: LinkBudget,
    up: UpAxis,
    search: TileSearch | None,
    on_progress: ProgressCallback,
) -> tuple[np.ndarray, NormalizationTransform]:
    """The symbols of `scan`, and the placement of its root cube.

    With a `search`, many root cubes are tried and the tiles' codewords are optimized.
    """
    root_count = _count_roots(2 * budget.framing.symbol_count, len(scan.points)) if search else 1
    work = root_count + (_SEARCH_COST if search else _ENCODING_COST)
    best = None
    placements = generate_placements(scan.points, up, scan.name)
    for index, placement in enumerate(islice(placements, root_count)):
        plan = plan_scene(network, scan.points, placement, budget)
        best = plan if best is None or plan.distortion < best.distortion else best
        del plan  # Its octree is as large as the input.
        on_progress((index + 1) / work)
    assert best is not None

    parts, remaining_n = [], best.n.sum()
    for symbols in network.encode_tiles(best.octree, best.nodes, best.n, search):
        parts.append(symbols)
        remaining_n -= 2 * len(symbols)
        on_progress(1 - (1 - root_count / work) * remaining_n / best.n.sum())
    tiles = np.concatenate(parts)
    return build_frame(
        best.layout, tiles, best.octree, best.nodes, scan.values, budget
    ), best.placement


def _count_roots(n: int, point_count: int) -> int:
    count = min(_ROOT_VALUE_BUDGET // n, _ROOT_POINT_BUDGET // point_count, _MAX_ROOT_COUNT)
    return max(count, _MIN_ROOT_COUNT)


def build_frame(
    layout: Layout,
    tiles: np.ndarray,
    octree: Octree,
    nodes: Nodes,
    values: np.ndarray | None,
    budget: LinkBudget,
) -> np.ndarray:
    """Multiplex the symbols of the `tiles` with the layout, and with the attribute `values`."""
    framing, snr_db = budget.framing, budget.layout_snr_db
    if values is None:
        return framing.multiplex(framing.pack_layout(layout), snr_db, tiles)
    payload = framing.pack_layout(layout, len(tiles))

    def count_attribute_symbols(byte_count: int) -> int:
        return framing.count_analog_symbols(len(payload) + byte_count, snr_db) - len(tiles)

    side_information, attributes = encode_attributes(
        octree.points, values[octree.order], nodes, count_attribute_symbols, budget.snr_db
    )
    return framing.multiplex(payload + side_information, snr_db, tiles, attributes)
