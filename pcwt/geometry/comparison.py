"""Comparison of two whole shapes, in normalized coordinates and in their own units."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from pcwt.geometry.color_metrics import compute_color_psnr_db
from pcwt.geometry.matching import IndexedCloud
from pcwt.geometry.metrics import (
    NormalizedScores,
    ReferenceCloud,
    compute_distances,
    summarize_distances,
)
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.geometry.outliers import find_outliers
from pcwt.geometry.sampling import INPUT_POINT_COUNT, prepare_cloud, sample_mesh
from pcwt.geometry.shape import Shape

# A mesh's sample is this much denser than the other cloud, so that its spacing adds little error.
_MESH_OVERSAMPLING = 8
_MIN_MESH_SAMPLE_COUNT, _MAX_MESH_SAMPLE_COUNT = 2**17, 2**21


@dataclass(frozen=True)
class Scores(NormalizedScores):
    """CD, D1 and D2; errors in the input's units; and color PSNRs if both shapes have colors."""

    rms_error: float | None = None
    p95_error: float | None = None
    y_psnr_db: float | None = None
    cb_psnr_db: float | None = None
    cr_psnr_db: float | None = None


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two clouds, their scores, and each point's distance to the other cloud in their units."""

    reference: Shape
    other: Shape
    reference_distances: np.ndarray
    other_distances: np.ndarray
    scores: Scores
    max_point_count: int
    """The size of the larger input that is not a mesh, or 0."""


def sample_dense_cloud(shape: Shape, other_point_count: int = 0) -> Shape:
    """The cloud that represents `shape` against `other_point_count` points: a mesh is sampled."""
    if not shape.area:
        return replace(shape, faces=None, materials=None)
    point_count = max(_MESH_OVERSAMPLING * other_point_count, _MIN_MESH_SAMPLE_COUNT)
    # Not seed 0, which would reproduce the points that a transmitter samples.
    return sample_mesh(shape, min(point_count, _MAX_MESH_SAMPLE_COUNT), np.random.default_rng(1))


def compare_shapes(reference: Shape, other: Shape) -> Scores:
    """The scores of `build_comparison`. It samples no texture that they do not need."""
    if not (reference.has_colors and other.has_colors):
        reference, other = reference.without_attributes(), other.without_attributes()
    return build_comparison(reference, other).scores


def build_comparison(reference: Shape, other: Shape) -> Comparison:
    """Compare `other` with `reference`, which is in the same units and sets the normalization.

    Every point of a cloud counts, though outliers do not affect the normalization. A mesh is
    sampled densely, except for CD, D1 and D2 against a cloud of at most 2,048 points: those use
    the points of `prepare_cloud`, as the paper does.
    """
    is_mesh = reference.area > 0, other.area > 0
    point_count = max(
        0 if is_mesh[0] else len(reference.points), 0 if is_mesh[1] else len(other.points)
    )
    first, second = (sample_dense_cloud(shape, point_count) for shape in (reference, other))
    clouds = IndexedCloud(first.points), IndexedCloud(second.points)
    k = 2 if first.has_colors and second.has_colors else 1  # The second shows a tie in distance.
    neighbors = clouds[1].find_nearest(clouds[0], k), clouds[0].find_nearest(clouds[1], k)
    matches = [indices if k == 1 else indices[:, 0] for indices in neighbors]
    distances = (
        compute_distances(first.points, second.points, matches[0]),
        compute_distances(second.points, first.points, matches[1]),
    )
    if any(is_mesh) and 0 < point_count <= INPUT_POINT_COUNT:
        sparse_first = _sample_sparse_cloud(reference)
        scorer = _build_scorer(sparse_first, IndexedCloud(sparse_first.points), is_mesh[0])
        normalized_scores = scorer.compute_scores(_sample_sparse_cloud(other).points)
    else:
        scorer = _build_scorer(first, clouds[0], is_mesh[0])
        normalized_scores = scorer.score_matches(second.points, *matches)
    errors = summarize_distances(*distances)
    scores = Scores(
        **asdict(normalized_scores), rms_error=errors.rms_error, p95_error=errors.p95_error
    )
    if first.colors is not None and second.colors is not None:
        y_db, cb_db, cr_db = compute_color_psnr_db(
            clouds[0], first.colors, clouds[1], second.colors, neighbors
        )
        scores = replace(scores, y_psnr_db=y_db, cb_psnr_db=cb_db, cr_psnr_db=cr_db)
    return Comparison(first, second, *distances, scores, point_count)


def compute_reference_scale(points: np.ndarray, is_mesh_sample: bool, name: str) -> float:
    """The unit of length of CD, D1 and D2: the radius of a reference without its outliers."""
    inliers = points if is_mesh_sample else points[~find_outliers(points)]
    return NormalizationTransform.fit(inliers, name).scale


def _build_scorer(sample: Shape, cloud: IndexedCloud, is_mesh: bool) -> ReferenceCloud:
    scale = compute_reference_scale(sample.points, is_mesh, sample.name)
    return ReferenceCloud(cloud, sample.normals, normals_stored=not is_mesh, scale=scale)


def _sample_sparse_cloud(shape: Shape) -> Shape:
    if not shape.area:
        return shape
    cloud = prepare_cloud(shape)
    return Shape(cloud.placement.denormalize(cloud.points), normals=cloud.normals, name=shape.name)
