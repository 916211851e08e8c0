"""G-PCC within a bit budget: the better of its octree and trisoup modes, with RAHT for color."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pcwt.bench.baselines.scan_grid import RESOLUTIONS, BoundingGrid
from pcwt.bench.baselines.separation import Encoding, SourceCodec
from pcwt.bench.baselines.tmc3 import Tmc3, Tmc3Error, extract_payload_bits
from pcwt.bench.samples import Sample, ScanSample
from pcwt.coding.voxels import (
    GRID_RESOLUTIONS,
    find_finest_resolutions,
    sample_cell_points,
    voxelize_points,
)
from pcwt.geometry.shape import Shape
from pcwt.model_store import load_fallback_cloud

_SEARCH_VERSION = 2
_MAX_SLICE_POINT_COUNT = 1_100_000
_MAX_TRISOUP_VOXEL_COUNT = 450_000  # Occupied nodes times the voxels of a node's face.
_GEOMETRY_FRACTIONS = (0.08, 0.25, 0.55)
_QP_BY_PRECISION = {round(1000 * 2 ** ((51 - qp) / 6)): qp for qp in range(51, 3, -1)}
_RAHT_OPTIONS = ("--convertPlyColourspace=1", "--transformType=0", "--qpChromaOffset=-2")


@dataclass(frozen=True)
class GeometryMode:
    """Trisoup with nodes of 2^`node_size_log2` cells, or the octree if that is 0."""

    node_size_log2: int = 0
    vertex_bits: int = 0
    is_planar: bool = False

    @property
    def resolutions(self) -> list[int]:
        """The candidate grids, each a whole number of nodes wide."""
        resolutions = (node_count << self.node_size_log2 for node_count in RESOLUTIONS)
        return [resolution for resolution in resolutions if 1 < resolution <= RESOLUTIONS[-1]]

    def build_options(self, cells: np.ndarray, resolution: int) -> list[str]:
        """The options for `cells` (M, 3). Trisoup uses the common test conditions' tools."""
        options = [
            f"--neighbourAvailBoundaryLog2={min(resolution.bit_length(), 8)}",
            f"--planarEnabled={int(self.is_planar)}",
        ]
        if not self.node_size_log2:
            return options
        nodes = np.ravel_multi_index(cells.T >> self.node_size_log2, (resolution,) * 3)
        voxel_count, sampling = len(np.unique(nodes)) * 4**self.node_size_log2, 1
        while voxel_count > _MAX_TRISOUP_VOXEL_COUNT * sampling**2:
            sampling *= 2
        return [
            *options,
            f"--trisoupNodeSizeLog2={self.node_size_log2}",
            f"--trisoupQuantizationBits={self.vertex_bits}",
            f"--trisoup_sampling_value={sampling}",
            "--trisoupFineRayTracingEnabled=0",
        ]


_OCTREE_MODES = (GeometryMode(), GeometryMode(is_planar=True))
_TRISOUP_MODES = tuple(
    GeometryMode(node_size_log2, vertex_bits)
    for node_size_log2, vertex_bits in ((3, 1), (3, 2), (4, 1), (4, 2), (4, 3), (5, 2))
)


class _Candidate(NamedTuple):
    mode: GeometryMode
    resolution: int
    bits: np.ndarray
    points: np.ndarray


class GpccCodec(SourceCodec):
    """Parameter sets, the grid and the fill pattern are not charged for."""

    name, description = "gpcc", "G-PCC (octree or trisoup, free headers)"

    def __init__(self) -> None:
        self._tmc3 = Tmc3()

    def get_settings(self) -> dict[str, Any]:
        return {"tmc3_hash": self._tmc3.hash, "search_version": _SEARCH_VERSION}

    def encode_sample(self, sample: Sample, budgets: Sequence[int]) -> list[Encoding | None]:
        search = _RateSearch(self._tmc3, sample)
        if isinstance(sample, ScanSample) and sample.colors is not None:
            return [search.encode_with_color(sample, budget) for budget in budgets]
        candidates = map(search.find_best_geometry, budgets)
        return [Encoding(best.bits, best.points) if best else None for best in candidates]


class _RateSearch:
    """The search for one sample, which reuses its probes across budgets."""

    def __init__(self, tmc3: Tmc3, sample: Sample) -> None:
        self._tmc3, self._sample, self._grid = tmc3, sample, BoundingGrid(sample.points)
        self._probes: dict[tuple[GeometryMode | None, int], np.ndarray | None] = {}

    def find_best_geometry(self, budget: int) -> _Candidate | None:
        """The candidate of lowest CD, or None if none is better than the fallback cloud."""
        best, best_cd = None, self._grid.estimate_cd(load_fallback_cloud())
        for candidate in self._generate_candidates(budget):
            if (cd := self._grid.estimate_cd(candidate.points)) < best_cd:
                best, best_cd = candidate, cd
        return best

    def encode_with_color(self, sample: ScanSample, budget: int) -> Encoding | None:
        """The division of `budget` between geometry and color with the highest luma PSNR."""
        best, best_psnr_db = None, -np.inf
        for fraction in _GEOMETRY_FRACTIONS:
            geometry = self.find_best_geometry(round(fraction * budget))
            if geometry and (encoding := self._add_color(sample, geometry, budget)):
                psnr_db = sample.compute_color_psnr_db(encoding.cloud)[0]
                if psnr_db > best_psnr_db:
                    best, best_psnr_db = encoding, psnr_db
        if best is None and (geometry := self.find_best_geometry(budget)):
            return Encoding(geometry.bits, geometry.points)  # No color fits.
        return best

    def _generate_candidates(self, budget: int) -> Iterator[_Candidate]:
        is_scan = isinstance(self._sample, ScanSample)
        for mode in _OCTREE_MODES if is_scan else ():
            if fit := self._fit_budget(mode, budget):
                resolution, bits = fit
                cells, _ = self._grid.quantize_points(resolution)
                for points in self._grid.fill_cells(cells, resolution):
                    yield _Candidate(mode, resolution, bits, points)
        if not is_scan and (fit := self._fit_budget(None, budget)):
            resolution, bits = fit
            cells = voxelize_points(self._sample.points, resolution)
            yield _Candidate(GeometryMode(), *fit, sample_cell_points(cells, resolution))
        for mode in _TRISOUP_MODES:
            if fit := self._fit_budget(mode, budget):
                resolution, bits = fit
                cells, _ = self._grid.quantize_points(resolution)
                try:
                    options = mode.build_options(cells, resolution)
                    cloud = self._tmc3.encode(Shape(cells), options, reconstruct=True).cloud
                except Tmc3Error:
                    continue
                assert cloud is not None
                yield _Candidate(mode, *fit, self._grid.dequantize_cells(cloud.points, resolution))

    def _fit_budget(self, mode: GeometryMode | None, budget: int) -> tuple[int, np.ndarray] | None:
        """The finest resolution within `budget`, and its bits. Mode None is the objects' octree."""

        def count_bits(resolution: int) -> float:
            bits = self._probe_resolution(mode, resolution)
            return math.inf if bits is None else len(bits)

        resolutions = mode.resolutions if mode else GRID_RESOLUTIONS
        (resolution,) = find_finest_resolutions(count_bits, [budget], resolutions)
        if resolution is None or (bits := self._probe_resolution(mode, resolution)) is None:
            return None
        return resolution, bits

    def _probe_resolution(self, mode: GeometryMode | None, resolution: int) -> np.ndarray | None:
        """The payload, or None if the cells exceed a slice or trisoup cannot triangulate them."""
        if (mode, resolution) not in self._probes:
            if mode is None:
                cells = voxelize_points(self._sample.points, resolution)
            else:
                cells, _ = self._grid.quantize_points(resolution)
            bits = None
            if len(cells) <= _MAX_SLICE_POINT_COUNT:
                options = (mode or GeometryMode()).build_options(cells, resolution)
                try:
                    bits = extract_payload_bits(self._tmc3.encode(Shape(cells), options).stream)
                except Tmc3Error:
                    if mode not in _TRISOUP_MODES:
                        raise
            self._probes[mode, resolution] = bits
        return self._probes[mode, resolution]

    def _add_color(self, sample: ScanSample, geometry: _Candidate, budget: int) -> Encoding | None:
        """Code each cell's mean color with RAHT, at the lowest QP that fits `budget`."""
        assert sample.colors is not None
        cells, cell_indices = self._grid.quantize_points(geometry.resolution)
        sums = np.stack([np.bincount(cell_indices, values) for values in sample.colors.T], axis=1)
        source = Shape(cells, colors=(sums / np.bincount(cell_indices)[:, None]).clip(0, 1))
        options = [*geometry.mode.build_options(cells, geometry.resolution), *_RAHT_OPTIONS]

        def encode_colors(precision: int, reconstruct: bool) -> tuple[np.ndarray, Shape | None]:
            qp_options = [f"--qp={_QP_BY_PRECISION[precision]}", "--attribute=color"]
            stream, cloud = self._tmc3.encode(source, [*options, *qp_options], reconstruct)
            return extract_payload_bits(stream), cloud

        (precision,) = find_finest_resolutions(
            lambda precision: len(encode_colors(precision, False)[0]) - len(geometry.bits),
            [budget - len(geometry.bits)],
            list(_QP_BY_PRECISION),
        )
        if precision is None:
            return None
        bits, cloud = encode_colors(precision, True)
        assert cloud is not None and cloud.colors is not None
        if geometry.mode.node_size_log2:
            points = self._grid.dequantize_cells(cloud.points, geometry.resolution)
            return Encoding(bits, Shape(points, colors=cloud.colors))
        # `cells` are in lexicographic order, and the fill puts equally many points in each.
        colors = cloud.colors[np.lexsort(cloud.points.T[::-1])]
        colors = colors.repeat(len(geometry.points) // len(cells), axis=0)
        return Encoding(bits, Shape(geometry.points, colors=colors))
