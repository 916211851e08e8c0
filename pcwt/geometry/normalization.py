"""The transform between a shape's own coordinates and normalized coordinates."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from pcwt.errors import PcwtError

UpAxis = Literal["z", "y"]

# Below this, squared distances underflow.
MIN_EXTENT = 1e-60


@dataclass(frozen=True)
class NormalizationTransform:
    """Maps `centre` to the origin, the length `scale` to 1, and the axis `up` to z."""

    centre: tuple[float, float, float]
    scale: float
    up: UpAxis = "z"

    @classmethod
    def fit(cls, points: np.ndarray, name: str = "the cloud") -> Self:
        """The z-up transform with the centroid at the origin and the farthest point at radius 1."""
        # Offsets from one of the points are exactly zero where all of them coincide.
        offsets = np.subtract(points.T, points[0, :, None], dtype=np.float64, order="C")
        mean = offsets.mean(axis=1)
        offsets -= mean[:, None]
        scale = float(np.sqrt(np.einsum("ij,ij->j", offsets, offsets).max()))
        if not np.isfinite(scale):
            raise PcwtError(f"{name}: has points that are NaN or infinite")
        if scale < MIN_EXTENT:
            raise PcwtError(f"{name}: all its points coincide, so it has no shape")
        x, y, z = (points[0] + mean).tolist()
        return cls((x, y, z), scale)

    def normalize(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 3) in the shape's units to float32 normalized coordinates, with z up."""
        normalized = (np.asarray(points, np.float64) - self.centre) / self.scale
        return rotate_to_z_up(normalized, self.up).astype(np.float32)

    def denormalize(self, points: np.ndarray) -> np.ndarray:
        """Normalized points (..., 3) to float64 in the shape's units and orientation."""
        return rotate_from_z_up(np.asarray(points, np.float64), self.up) * self.scale + self.centre


def rotate_to_z_up(vectors: np.ndarray, up: UpAxis) -> np.ndarray:
    """Rotate (..., 3) so that `up` becomes z: for y, by 90° about x to (x, -z, y)."""
    if up == "z":
        return vectors
    return np.stack([vectors[..., 0], -vectors[..., 2], vectors[..., 1]], axis=-1)


def rotate_from_z_up(vectors: np.ndarray, up: UpAxis) -> np.ndarray:
    """The inverse of `rotate_to_z_up`."""
    if up == "z":
        return vectors
    return np.stack([vectors[..., 0], vectors[..., 2], -vectors[..., 1]], axis=-1)
