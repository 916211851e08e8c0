"""The colors of a mesh's triangles: a base color, multiplied by an optional texture."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

WrapMode = Literal["repeat", "clamp", "mirror"]


@dataclass(frozen=True, eq=False)
class Texture:
    """An image that is decoded only when it is sampled."""

    load_image: Callable[[], np.ndarray]
    """Returns uint8 RGB (height, width, 3), with the top row first."""
    wrap_modes: tuple[WrapMode, WrapMode] = ("repeat", "repeat")

    def sample_colors(self, uvs: np.ndarray) -> np.ndarray:
        """The nearest texels (K, 3) in 0..1 at `uvs` (K, 2), whose origin is the bottom left."""
        image = self.load_image()
        u, v = np.nan_to_num(uvs, posinf=0, neginf=0).T
        columns = _get_texel_indices(u, image.shape[1], self.wrap_modes[0])
        rows = _get_texel_indices(1 - v, image.shape[0], self.wrap_modes[1])
        return image[rows, columns] / np.float32(255)


@dataclass(frozen=True, eq=False)
class FaceMaterials:
    """For each of F triangles, a base color (F, 3) in 0..1, and optionally a texture.

    `texture_indices` (F,) index `textures`, with -1 for none, and `uvs` (F, 3, 2) are the
    corners' texture coordinates.
    """

    base_colors: np.ndarray
    textures: tuple[Texture, ...] = ()
    texture_indices: np.ndarray | None = None
    uvs: np.ndarray | None = None

    def select_faces(self, indices: np.ndarray) -> Self:
        """The materials of the triangles at `indices`, which may be a mask."""
        return replace(
            self,
            base_colors=self.base_colors[indices],
            texture_indices=None if self.texture_indices is None else self.texture_indices[indices],
            uvs=None if self.uvs is None else self.uvs[indices],
        )

    def sample_colors(self, face_indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Colors (K, 3) at the barycentric `weights` (K, 3) in the triangles `face_indices`."""
        colors = self.base_colors[face_indices].astype(np.float32)
        if self.texture_indices is not None and self.uvs is not None:
            texture_indices = self.texture_indices[face_indices]
            uvs = np.einsum("ij,ijk->ik", weights, self.uvs[face_indices])
            for index in np.unique(texture_indices[texture_indices >= 0]):
                is_textured = texture_indices == index
                colors[is_textured] *= self.textures[index].sample_colors(uvs[is_textured])
        return colors


def _get_texel_indices(coordinates: np.ndarray, size: int, wrap_mode: WrapMode) -> np.ndarray:
    if wrap_mode == "repeat":
        # A coordinate of exactly 1 is the far edge, not the start of the next repetition.
        coordinates = np.where(coordinates == 1, 1, coordinates % 1)
    elif wrap_mode == "mirror":
        coordinates = 1 - np.abs(coordinates % 2 - 1)
    return np.clip(coordinates * size, 0, size - 1).astype(np.int64)
