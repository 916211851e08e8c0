"""Detection of isolated points, and thinning that keeps small remote objects."""

import numpy as np

from pcwt.geometry.matching import find_first_occurrences, find_nearest_indices, find_unique_indices

THINNED_POINT_COUNT = 65_536
# The maximum distance between two linked points, in core radii.
MAX_LINK_DISTANCE = 1.0
# A connected component of at least this many distinct points is an object.
MIN_COMPONENT_SIZE = 8

_MIN_THINNED_POINT_COUNT = 2048
_SURFACE_NEIGHBOR_COUNT = 16
# Limits on the ratios of a planar neighborhood's principal variances, in ascending order.
_MAX_THICKNESS_RATIO = 0.03
_MIN_WIDTH_RATIO = 0.1


def find_outliers(points: np.ndarray) -> np.ndarray:
    """A mask (N,) of the isolated points of (N, 3). Duplicates count as one point.

    The core is the ball about the median that contains all but the outermost 2% of the points.
    A point is an outlier if its connected component is smaller than `MIN_COMPONENT_SIZE`, is
    not linked to the core, and is not part of a sparsely sampled surface.
    """
    outliers = np.zeros(len(points), bool)
    center, radius = _fit_core(points[_sample_distinct_indices(points)])
    distances = _compute_distances(points, center)
    link_distance = MAX_LINK_DISTANCE * radius
    if distances.max() <= radius + link_distance:
        return outliers
    exterior = np.flatnonzero(distances > radius)
    distinct, inverse = np.unique(find_first_occurrences(points[exterior]), return_inverse=True)
    candidates = exterior[distinct]
    labels = _label_components(points[candidates], link_distance)
    is_kept = np.bincount(labels) >= MIN_COMPONENT_SIZE
    is_remote = distances[candidates] > radius + link_distance
    is_kept[labels[~is_remote]] = True
    is_isolated = ~is_kept[labels]
    if is_isolated.any():
        is_isolated[is_remote] &= ~_find_surface_points(points[candidates[is_remote]])
    outliers[exterior] = is_isolated[inverse]
    return outliers


def thin_points(points: np.ndarray) -> np.ndarray:
    """Indices of a deterministic random sample of the distinct points of (N, 3).

    Remote points that are not linked to any sampled point are appended, because a uniform
    sample of a large cloud can miss a small object entirely.
    """
    indices = _sample_distinct_indices(points)
    if len(points) <= THINNED_POINT_COUNT:
        return indices
    sample = points[indices]
    center, radius = _fit_core(sample)
    link_distance = MAX_LINK_DISTANCE * radius
    remote = np.flatnonzero(_compute_distances(points, center) > radius + link_distance)
    if not len(remote):
        return indices
    nearest = sample[find_nearest_indices(points[remote], sample)]
    missed = remote[_compute_distances(points[remote], nearest) > link_distance]
    return np.concatenate([indices, missed[_sample_distinct_indices(points[missed])]])


def _sample_distinct_indices(points: np.ndarray) -> np.ndarray:
    """Indices of distinct points: all of a small cloud, or a seeded sample of a large one.

    The sample grows until it has enough, since most rows of a depth image can be one point.
    """
    rng = np.random.default_rng(0)
    sample_size = THINNED_POINT_COUNT
    while sample_size < len(points):
        indices = rng.integers(len(points), size=sample_size)
        indices = indices[find_unique_indices(points[indices])]
        if len(indices) >= _MIN_THINNED_POINT_COUNT:
            return indices
        sample_size *= 8
    return find_unique_indices(points)


def _fit_core(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The center and radius of the core of distinct `points`."""
    point_count = len(points)
    exterior_count = max(point_count // 50, min(point_count // 20, 10))
    center = np.sort(points.T, axis=1)[:, point_count // 2]
    return center, float(np.sort(_compute_distances(points, center))[-1 - exterior_count])


def _label_components(points: np.ndarray, link_distance: float) -> np.ndarray:
    """Connected-component labels (N,), exact for components below `MIN_COMPONENT_SIZE`.

    Only nearest neighbors are linked, which can split a larger component, but only into parts
    that each still reach that size.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    neighbors = find_nearest_indices(points, points, MIN_COMPONENT_SIZE)
    sources, ranks = np.nonzero(
        np.linalg.norm(points[neighbors] - points[:, None], axis=2) <= link_distance
    )
    edges = np.ones(len(sources), bool), (sources, neighbors[sources, ranks])
    return connected_components(coo_array(edges, shape=(len(points),) * 2), directed=False)[1]


def _find_surface_points(points: np.ndarray) -> np.ndarray:
    """A mask (N,) of the points in or next to a planar region, at any sampling density."""
    is_surface = np.zeros(len(points), bool)
    if len(points) < _SURFACE_NEIGHBOR_COUNT:
        return is_surface
    neighbors = find_nearest_indices(points, points, _SURFACE_NEIGHBOR_COUNT)
    offsets = points[neighbors] - points[neighbors].mean(axis=1, keepdims=True)
    thickness, width, length = np.linalg.eigvalsh(offsets.mT @ offsets).T
    is_planar = (thickness < _MAX_THICKNESS_RATIO * width) & (width > _MIN_WIDTH_RATIO * length)
    # One neighborhood can be planar by chance, so most of its members' must be too.
    is_surface[neighbors[is_planar[neighbors].mean(axis=1) > 0.5]] = True
    # A point much sparser than its neighbors is not sampled from their surface.
    spacing = _compute_distances(points, points[neighbors[:, -1]])
    return is_surface & (spacing < 3 * np.median(spacing[neighbors], axis=1))


def _compute_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    offsets = points - others
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
