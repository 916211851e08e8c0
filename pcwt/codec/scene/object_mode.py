"""A scene that consists of one object, sent by the object model in place of tiles.

Just above n=1,024, the layout and the tile borders cost more than tiles gain on a simple object.
This mode keeps the distortion from rising there.
"""

import numpy as np

from pcwt.codec.config import EncoderConfig
from pcwt.codec.scene.encoder import build_frame
from pcwt.codec.scene.layout import Layout, quantize_point_counts
from pcwt.codec.scene.planning import LinkBudget, build_octree
from pcwt.codec.scene.scan import Scan
from pcwt.codec.transmitter import Transmitter
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.geometry.sampling import NormalizedCloud


def encode_as_object(
    transmitter: Transmitter,
    scan: Scan,
    cloud: NormalizedCloud,
    budget: LinkBudget,
    config: EncoderConfig,
) -> tuple[np.ndarray, NormalizationTransform] | None:
    """The symbols and placement of `cloud`, a sample of `scan`; None if no object n fits."""
    weight_file = transmitter.model.get_weight_file(transmitter.model.object_n[-1])
    counts = quantize_point_counts(np.ones(1), len(scan.points))
    zero = np.zeros(1, int)
    layout = Layout(zero, np.zeros((1, 3), int), zero, *counts, weight_file.hash[:8])
    n = min(2 * budget.count_tile_symbols(layout), weight_file.supported_n[-1])
    if n not in weight_file.supported_n:
        return None
    cloud = transmitter.orient_cloud(cloud, n, config.up)
    (frame,) = transmitter.encode([cloud], n, config.effort, config.snr_db, config.channel)
    octree = build_octree(scan.points, cloud.placement)
    symbols = build_frame(layout, frame.symbols, octree, octree.root, scan.values, budget)
    return symbols, cloud.placement
