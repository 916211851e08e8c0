"""A baseline that transmits the index of the nearest training shape."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcwt.bench.method import Method, MethodUnavailableError, OperatingPoint, Reconstructions
from pcwt.bench.samples import Sample, SampleLoader
from pcwt.datasets import DatasetEntry
from pcwt.errors import PcwtError
from pcwt.geometry.matching import find_nearest_indices
from pcwt.geometry.metrics import compute_point_to_point_metrics
from pcwt.geometry.sampling import INPUT_POINT_COUNT
from pcwt.reporting.text import escape_surrogates

_GRID_RESOLUTION = 14
_GRID = (
    (np.indices((_GRID_RESOLUTION,) * 3).reshape(3, -1).T + 0.5) * (2 / _GRID_RESOLUTION) - 1
).astype(np.float32)
_IN_BALL = np.linalg.norm(_GRID, axis=1) <= 1 + 3**0.5 / _GRID_RESOLUTION
_NODES = _GRID[_IN_BALL]
_SHORTLIST_SIZE = 6
_GREEDY_COUNT, _CANDIDATE_COUNT = 256, 3000


class CodebookCapacity(Method):
    """With b bits, the codebook is the first 2^b training shapes, the most representative first.

    The shapes and their descriptors are memory-mapped from `scratch_directory`, so that workers
    share them.
    """

    name, kind = "codebook-capacity", "bound"
    summary = "A bound: the index of the nearest training shape, at Shannon capacity."

    def __init__(
        self, entries: Iterable[DatasetEntry], sample_loader: SampleLoader, scratch_directory: Path
    ) -> None:
        self._clouds_path, self._descriptors_path = (
            scratch_directory / "clouds",
            scratch_directory / "descriptors",
        )
        self._size, self._unreadable, digest = 0, [], hashlib.sha256()
        with (
            self._clouds_path.open("wb") as clouds,
            self._descriptors_path.open("wb") as descriptors,
        ):
            for entry in entries:
                try:
                    points = sample_loader.load(entry).cloud.points
                except PcwtError:
                    self._unreadable.append(escape_surrogates(entry.name))
                    continue
                digest.update(points.tobytes())
                clouds.write(points.astype(np.float16).tobytes())
                descriptors.write(_compute_descriptor(points).tobytes())
                self._size += 1
        if not self._size:
            raise MethodUnavailableError("no shape of the training split can be read")
        self._hash, self._order = digest.hexdigest(), _order_by_coverage(self._map_descriptors())

    def get_settings(self, operating_point: OperatingPoint) -> dict[str, Any]:
        return {"shapes": self._count_codewords(operating_point), "training_hash": self._hash}

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"unreadable": self._unreadable}

    def transmit_samples(
        self, samples: Sequence[Sample], operating_points: Sequence[OperatingPoint]
    ) -> Iterator[Reconstructions]:
        clouds = np.memmap(
            self._clouds_path, np.float16, "r", shape=(self._size, INPUT_POINT_COUNT, 3)
        )
        queries = np.stack([_compute_descriptor(sample.cloud.points) for sample in samples])
        approximate = _approximate_distances(queries, self._map_descriptors())[:, self._order]

        def find_nearest(sample: Sample, distances: np.ndarray) -> np.ndarray:
            shortlist = clouds[self._order[distances.argsort()[:_SHORTLIST_SIZE]]].astype(
                np.float32
            )
            return min(
                shortlist, key=lambda cloud: compute_point_to_point_metrics(sample.points, cloud)[0]
            )

        clouds_by_size = {
            size: list(map(find_nearest, samples, approximate[:, :size]))
            for size in set(map(self._count_codewords, operating_points))
        }
        return (
            clouds_by_size[self._count_codewords(operating_point)]
            for operating_point in operating_points
        )

    def _count_codewords(self, operating_point: OperatingPoint) -> int:
        return min(2 ** operating_point.compute_capacity_bits(), self._size)

    def _map_descriptors(self) -> np.ndarray:
        return np.memmap(
            self._descriptors_path, np.float32, "c", shape=(self._size, 2, len(_NODES))
        )


def _compute_descriptor(points: np.ndarray) -> np.ndarray:
    """For each grid node, the fraction of points nearest to it and its squared distance to them."""
    fractions = np.bincount(find_nearest_indices(points, _NODES), minlength=len(_NODES)) / len(
        points
    )
    squared_distances = np.square(_NODES - points[find_nearest_indices(_NODES, points)]).sum(axis=1)
    return np.stack([fractions, squared_distances]).astype(np.float32)


def _approximate_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The CD of every pair of descriptors, with each point quantized to its nearest node."""
    swapped = torch.from_numpy(first).flip(1).flatten(1)
    return (swapped @ torch.from_numpy(second).flatten(1).T).numpy()


def _order_by_coverage(descriptors: np.ndarray) -> np.ndarray:
    """A permutation whose first entries greedily minimize the mean distance to the codebook."""
    order = np.random.default_rng(0).permutation(len(descriptors))
    sample = descriptors[order[:_CANDIDATE_COUNT]]
    distances = _approximate_distances(sample, sample)
    codebook_distances = np.full(len(sample), np.inf, np.float32)
    selected: list[int] = []
    for _ in range(min(_GREEDY_COUNT, len(sample))):
        totals = np.minimum(distances, codebook_distances).sum(axis=1)
        totals[selected] = np.inf
        selected.append(int(totals.argmin()))
        codebook_distances = np.minimum(codebook_distances, distances[selected[-1]])
    return np.concatenate([order[selected], np.delete(order, selected)])
