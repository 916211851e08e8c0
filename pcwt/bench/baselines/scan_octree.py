"""The octree codec for whole scans, whose contexts adapt to the scan."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from pcwt.bench.baselines.octree import OctreeCodec
from pcwt.bench.baselines.scan_grid import RESOLUTIONS, BoundingGrid
from pcwt.bench.baselines.separation import Encoding, SourceCodec
from pcwt.bench.samples import Sample
from pcwt.coding.octree import AdaptiveOctreeCoder
from pcwt.coding.voxels import find_finest_resolutions


class ScanOctreeCodec(SourceCodec):
    """Codes geometry only. The resolution and the fill pattern are not charged for."""

    name, description = "octree", "an adaptive context-coded octree"

    def __init__(self) -> None:
        self._object_codec = OctreeCodec.load()

    def get_settings(self) -> dict[str, Any]:
        return self._object_codec.get_settings() | {"adaptive": True}

    def encode_sample(self, sample: Sample, budgets: Sequence[int]) -> list[Encoding | None]:
        grid, coder = BoundingGrid(sample.points), AdaptiveOctreeCoder(self._object_codec.prior)

        @cache
        def encode_grid(resolution: int) -> np.ndarray:
            return coder.encode(grid.quantize_points(resolution)[0], resolution)

        def create_encoding(resolution: int) -> Encoding:
            bits = encode_grid(resolution)
            clouds = grid.fill_cells(coder.decode(bits, resolution), resolution)
            return Encoding(bits, min(clouds, key=grid.estimate_cd))

        resolutions = find_finest_resolutions(
            lambda resolution: len(encode_grid(resolution)), budgets, RESOLUTIONS[1:]
        )
        return [None if r is None else create_encoding(r) for r in resolutions]
