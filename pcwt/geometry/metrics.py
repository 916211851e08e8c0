"""Chamfer distance, D1 and D2 (eqs. 5 to 8), as MPEG's `pc_error` gives them with peak 1."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pcwt.errors import PcwtError
from pcwt.geometry.matching import IndexedCloud, find_nearest_indices
from pcwt.geometry.normals import canonicalize_signs, estimate_normals, transfer_normals
from pcwt.geometry.sampling import NormalizedCloud

# The PSNR of a perfect match, so that means and JSON stay finite.
MAX_PSNR_DB = 200.0
_MIN_POINTS_PER_TRIAL = 4096


@dataclass(frozen=True)
class NormalizedScores:
    """The sum of both directions' mean squared distances, and the two PSNRs."""

    cd: float
    d1_db: float
    d2_db: float


@dataclass(frozen=True)
class PointErrors:
    """Nearest-neighbor errors in the clouds' units, squared for `cd`.

    `rms_error` and `p95_error` are each the larger of the two directions' values.
    """

    cd: float
    rms_error: float
    p95_error: float


class ReferenceCloud:
    """A cloud (N, 3) that scores many reconstructions, with distances divided by `scale`.

    `normals` are averaged unchanged if `normals_stored`, and otherwise sign-aligned first. They are
    estimated when absent, or when any is zero or not finite, which would hide its error.
    """

    def __init__(
        self,
        points: np.ndarray | IndexedCloud,
        normals: np.ndarray | None = None,
        normals_stored: bool = True,
        scale: float = 1.0,
    ) -> None:
        if not isinstance(points, IndexedCloud):
            points = IndexedCloud(np.ascontiguousarray(points))
        self._cloud, self.points, self._scale = points, points.points, scale
        if normals is None or not (np.isfinite(normals).all() and normals.any(axis=1).all()):
            normals, normals_stored = estimate_normals(self._cloud), False
        self.normals = np.asarray(
            normals if normals_stored else canonicalize_signs(normals), np.float64
        )
        self.normals_stored = normals_stored

    @classmethod
    def from_normalized_cloud(cls, cloud: NormalizedCloud) -> Self:
        """The reference for what was sent, without its padding."""
        point_count, normals = cloud.point_count, cloud.normals
        return cls(
            cloud.points[:point_count],
            None if normals is None else normals[:point_count],
            cloud.normals_stored,
        )

    def compute_scores(self, points: np.ndarray) -> NormalizedScores:
        """Score a reconstruction (M, 3) in the same coordinates, with exact neighbors."""
        points = np.ascontiguousarray(points, self.points.dtype)
        if not len(points) or not np.isfinite(points).all():
            raise PcwtError("cannot score a cloud that is empty or has non-finite points")
        other = IndexedCloud(points)
        return self.score_matches(
            points, other.find_nearest(self._cloud), self._cloud.find_nearest(other)
        )

    def score_matches(
        self, points: np.ndarray, forward_indices: np.ndarray, backward_indices: np.ndarray
    ) -> NormalizedScores:
        """`compute_scores`, given the nearest neighbors from the reference and to it."""
        normals = transfer_normals(
            self.normals, forward_indices, backward_indices, align=not self.normals_stored
        )
        offsets = (
            _compute_offsets(self.points, points, forward_indices) / self._scale,
            _compute_offsets(points, self.points, backward_indices) / self._scale,
        )
        planes = normals.take(forward_indices, axis=0), self.normals.take(backward_indices, axis=0)
        d2_db = compute_psnr_db(max(map(_compute_plane_error, offsets, planes)))
        return NormalizedScores(*_compute_cd_and_d1(*offsets), d2_db)


def compute_point_to_point_metrics(
    reference: np.ndarray, points: np.ndarray
) -> tuple[float, float]:
    """CD and D1 alone, which need no normals."""
    directions = (reference, points), (points, reference)
    return _compute_cd_and_d1(
        *(_compute_offsets(a, b, find_nearest_indices(a, b)) for a, b in directions)
    )


def compute_mean_point_to_point_metrics(
    reference: np.ndarray, reconstructions: Iterable[np.ndarray]
) -> tuple[float, float]:
    """The means of CD and of D1 in dB over `reconstructions`."""
    scores = [compute_point_to_point_metrics(reference, points) for points in reconstructions]
    cd, d1_db = np.mean(scores, axis=0)
    return float(cd), float(d1_db)


def compute_point_errors(reference: np.ndarray, points: np.ndarray) -> PointErrors:
    """The errors between two clouds of any size in the same units, without normals."""
    return estimate_point_errors(IndexedCloud(reference), [points])


def estimate_point_errors(
    reference: IndexedCloud, reconstructions: Sequence[np.ndarray]
) -> PointErrors:
    """The errors of several noisy `reconstructions` of `reference`, with their distances pooled.

    A large reference is divided among them, so that each of its points, however remote, is
    matched once. The result for one reconstruction is exact.
    """
    trial_count = len(reconstructions)
    is_divided = trial_count > 1 and len(reference.points) > _MIN_POINTS_PER_TRIAL * trial_count
    forward, backward = [], []
    for trial, points in enumerate(reconstructions):
        other, queries = IndexedCloud(points), reference
        if is_divided:
            queries = IndexedCloud(reference.points[reference.spatial_order[trial::trial_count]])
        forward.append(compute_distances(queries.points, points, other.find_nearest(queries)))
        backward.append(compute_distances(points, reference.points, reference.find_nearest(other)))
    return summarize_distances(np.concatenate(forward), np.concatenate(backward))


def compute_distances(points: np.ndarray, targets: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """The float64 distance (N,) from each of `points` to `targets[matches]`."""
    offsets = _compute_offsets(points, targets, matches)
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))


def summarize_distances(forward: np.ndarray, backward: np.ndarray) -> PointErrors:
    """The errors of the nearest-neighbor distances from the reference and to it."""
    mean_squares = [float(np.square(distances).mean()) for distances in (forward, backward)]
    p95_error = max(float(np.percentile(distances, 95)) for distances in (forward, backward))
    return PointErrors(sum(mean_squares), math.sqrt(max(mean_squares)), p95_error)


def compute_psnr_db(mean_squared_error: float, peak_power: float = 3) -> float:
    """10 log10(peak_power / mean_squared_error). The default is eq. 7 with peak 1."""
    if mean_squared_error == 0:
        return MAX_PSNR_DB
    return min(10 * math.log10(peak_power / mean_squared_error), MAX_PSNR_DB)


def _compute_offsets(points: np.ndarray, targets: np.ndarray, matches: np.ndarray) -> np.ndarray:
    return np.subtract(points, targets.take(matches, axis=0), dtype=np.float64)


def _compute_cd_and_d1(forward: np.ndarray, backward: np.ndarray) -> tuple[float, float]:
    """From each direction's offsets to the matched points."""
    errors = [float(np.square(offsets).sum()) / len(offsets) for offsets in (forward, backward)]
    return sum(errors), compute_psnr_db(max(errors))


def _compute_plane_error(offsets: np.ndarray, normals: np.ndarray) -> float:
    """The mean squared distance to the matched points' tangent planes."""
    return float(np.square(np.einsum("ij,ij->i", offsets, normals)).mean())
