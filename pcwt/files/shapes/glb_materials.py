"""The base color of glTF primitives: vertex colors, times a factor, times a texture."""

from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from pcwt.files.shapes.colors import create_texture, find_referenced_file, normalize_colors
from pcwt.files.shapes.glb_container import Container, Json
from pcwt.geometry.materials import FaceMaterials, Texture, WrapMode
from pcwt.geometry.shape import Shape

_WRAP_MODES: dict[int, WrapMode] = {33071: "clamp", 33648: "mirror"}


@dataclass(frozen=True)
class _Part:
    """The appearance of all instances of a primitive."""

    vertex_count: int
    face_count: int
    colors: np.ndarray | None
    factor: np.ndarray
    texture_index: int
    uvs: np.ndarray | None


class MaterialCollector:
    """Collects the appearance of primitives, in the order in which their geometry is joined."""

    def __init__(self, container: Container, path: Path) -> None:
        self._container, self._path = container, path
        self._parts: list[_Part] = []
        self._textures: list[Texture] = []
        self._indices_by_texture: dict[int, int] = {}
        self._missing_files: list[str] = []

    def add_primitive(
        self, primitive: Json, vertex_indices: np.ndarray, faces: np.ndarray, instance_count: int
    ) -> None:
        """`faces` (F, 3) index the primitive's vertices at `vertex_indices`."""
        attributes, colors, uvs, texture_index = primitive["attributes"], None, None, -1
        if "COLOR_0" in attributes:
            values = self._container.read_accessor(attributes["COLOR_0"])[vertex_indices, :3]
            colors = np.tile(normalize_colors(values), (instance_count, 1))
        factor, texture_info = self._get_base_color(primitive)
        transform = texture_info.get("extensions", {}).get("KHR_texture_transform", {})
        uv_name = f"TEXCOORD_{transform.get('texCoord', texture_info.get('texCoord', 0))}"
        if texture_info and uv_name in attributes and len(faces):
            texture_index = self._get_texture_index(texture_info["index"])
            vertex_uvs = self._container.read_accessor(attributes[uv_name])[vertex_indices]
            uvs = np.tile(_transform_uvs(vertex_uvs, transform)[faces], (instance_count, 1, 1))
        counts = instance_count * len(vertex_indices), instance_count * len(faces)
        self._parts.append(_Part(*counts, colors, factor, texture_index, uvs))

    def attach_colors(self, shape: Shape) -> Shape:
        """`shape`, which joins the collected primitives, with their colors and materials."""
        parts = self._parts
        shape = replace(shape, missing_files=tuple(self._missing_files))
        if any(part.colors is not None for part in parts):
            colors = [np.ones((p.vertex_count, 3)) if p.colors is None else p.colors for p in parts]
            shape = replace(shape, colors=np.concatenate(colors, dtype=np.float32))
        if not self._textures and all((part.factor == 1).all() for part in parts):
            return shape
        face_counts = [part.face_count for part in parts]
        materials = FaceMaterials(np.repeat([part.factor for part in parts], face_counts, axis=0))
        if self._textures:
            uvs = [np.zeros((p.face_count, 3, 2)) if p.uvs is None else p.uvs for p in parts]
            materials = replace(
                materials,
                textures=tuple(self._textures),
                texture_indices=np.repeat([part.texture_index for part in parts], face_counts),
                uvs=np.concatenate(uvs),
            )
        return replace(shape, materials=materials)

    def _get_base_color(self, primitive: Json) -> tuple[np.ndarray, Json]:
        """The factor (3,) and the texture reference, which is empty if there is none."""
        material = {}
        if "material" in primitive:
            material = self._container.get_item("materials", primitive["material"])
        model, prefix = material.get("pbrMetallicRoughness", {}), "baseColor"
        if specular := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
            model, prefix = specular, "diffuse"
        factor = np.array(model.get(f"{prefix}Factor", (1, 1, 1))[:3], np.float32)
        return normalize_colors(factor), model.get(f"{prefix}Texture", {})

    def _get_texture_index(self, gltf_index: int) -> int:
        """The index in `_textures`, or -1 if the image is unavailable."""
        if gltf_index not in self._indices_by_texture:
            texture = self._load_texture(self._container.get_item("textures", gltf_index))
            self._indices_by_texture[gltf_index] = len(self._textures) if texture else -1
            if texture:
                self._textures.append(texture)
        return self._indices_by_texture[gltf_index]

    def _load_texture(self, texture: Json) -> Texture | None:
        # An extension, such as EXT_texture_webp, may hold the only source.
        holders = (texture, *texture.get("extensions", {}).values())
        image_index = next((holder["source"] for holder in holders if "source" in holder), None)
        if image_index is None:
            return None
        image = self._container.read_image(image_index)
        source = (
            image
            if isinstance(image, bytes)
            else find_referenced_file(self._path.parent, unquote(image))
        )
        if source is None:
            self._missing_files.append(str(image))
            return None
        sampler = {}
        if "sampler" in texture:
            sampler = self._container.get_item("samplers", texture["sampler"])
        u_mode, v_mode = (_WRAP_MODES.get(sampler.get(k, 0), "repeat") for k in ("wrapS", "wrapT"))
        name = f"{self._path}: images[{image_index}]"
        return replace(create_texture(source, name), wrap_modes=(u_mode, v_mode))


def _transform_uvs(uvs: np.ndarray, transform: Json) -> np.ndarray:
    """Apply KHR_texture_transform to `uvs` (N, 2), and move their origin to the bottom left."""
    cosine, sine = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    rotation = np.array([[cosine, -sine], [sine, cosine]])
    uvs = (uvs * transform.get("scale", (1, 1))) @ rotation + transform.get("offset", (0, 0))
    return uvs * (1, -1) + (0, 1)
