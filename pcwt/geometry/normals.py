"""Surface normals for the D2 metric."""

import numpy as np

from pcwt.geometry.matching import IndexedCloud

NEIGHBOR_COUNT = 12
# Below this gap between the two smallest eigenvalues, relative to the trace, the closed form fails.
_MIN_EIGENVALUE_GAP = 1e-4


def estimate_normals(cloud: IndexedCloud) -> np.ndarray:
    """Unit normals (N, 3) of arbitrary sign: each neighborhood's axis of least variance."""
    distinct = cloud if cloud.is_first.all() else IndexedCloud(cloud.points[cloud.is_first])
    neighbor_count = min(NEIGHBOR_COUNT, len(distinct.points))
    normals = np.empty((len(cloud.points), 3))
    for batch, neighbors in distinct.iterate_nearest(cloud, neighbor_count):
        offsets = distinct.points.take(neighbors, axis=0).astype(np.float64, copy=False)
        offsets -= np.einsum("pki->pi", offsets)[:, None] / neighbor_count
        normals[batch] = _compute_least_eigenvectors(offsets.mT @ offsets)
    return normals


def _compute_least_eigenvectors(covariances: np.ndarray) -> np.ndarray:
    """The unit eigenvector (N, 3) of the smallest eigenvalue of each of (N, 3, 3).

    The eigenvalue is a trigonometric root of the characteristic cubic, and the eigenvector is a
    column of the shifted matrix's adjugate. This is several times faster than `eigh`.
    """
    with np.errstate(all="ignore"):
        entries = covariances.reshape(-1, 9).T[[0, 4, 8, 1, 2, 5]]
        xx, yy, zz, xy, xz, yz = entries / entries[:3].sum(axis=0)
        a, b, c = xx - 1 / 3, yy - 1 / 3, zz - 1 / 3
        radius = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
        determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
        angle = np.arccos(np.clip(determinant / (2 * radius**3), -1, 1))
        shift = 2 * radius * np.cos((angle + 2 * np.pi) / 3)
        a, b, c = a - shift, b - shift, c - shift
        diagonal = np.stack([b * c - yz * yz, a * c - xz * xz, a * b - xy * xy])
        u, v, w = xz * yz - xy * c, xy * yz - xz * b, xy * xz - a * yz
        adjugate = np.array([[diagonal[0], u, v], [u, diagonal[1], w], [v, w, diagonal[2]]])
        vectors = adjugate[diagonal.argmax(axis=0), :, np.arange(len(covariances))]
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        vectors /= lengths[:, None]
    is_degenerate = ~(lengths > _MIN_EIGENVALUE_GAP)
    vectors[is_degenerate] = np.linalg.eigh(covariances[is_degenerate]).eigenvectors[:, :, 0]
    return vectors


def transfer_normals(
    normals: np.ndarray, forward_indices: np.ndarray, backward_indices: np.ndarray, align: bool
) -> np.ndarray:
    """Normals (M, 3) for a reconstruction, from the reference's (N, 3), as `pc_error` gives them.

    Reference point i is nearest to reconstructed point `forward_indices[i]`, and reconstructed
    point j to reference point `backward_indices[j]`. Each reconstructed point gets the mean normal
    of the reference points that match it, or else that of its own match. With `align`, normals
    are first flipped to agree with its own match, since opposite signs would cancel.
    """
    fallback = normals[backward_indices]
    if align:
        agreement = np.einsum("ij,ij->i", normals, fallback[forward_indices])
        normals = normals * np.where(agreement < 0, -1.0, 1.0)[:, None]
    match_counts = np.bincount(forward_indices, minlength=len(backward_indices))[:, None]
    sums = np.stack(
        [np.bincount(forward_indices, axis, len(backward_indices)) for axis in normals.T], axis=1
    )
    return np.where(match_counts > 0, sums / np.maximum(match_counts, 1), fallback)


def canonicalize_signs(normals: np.ndarray) -> np.ndarray:
    """Make each normal's largest component positive.

    Aligning cannot settle the sign of normals at a right angle, as on the edge of a box.
    """
    largest = np.take_along_axis(normals, np.abs(normals).argmax(axis=1)[:, None], axis=1)
    return normals * np.sign(largest)
