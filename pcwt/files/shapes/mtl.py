"""Wavefront MTL: each material's diffuse color and texture."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pcwt.files.shapes.colors import create_texture, find_referenced_file, normalize_colors
from pcwt.files.shapes.text import is_number
from pcwt.geometry.materials import Texture

# An option of `map_Kd`, such as "-s 1 1 1" or "-clamp on", before the file name.
_TEXTURE_OPTION = re.compile(r"-([a-z]+)((?:\s+(?:[-+.\d][-+.\deE]*|on|off|[rgbmlz])(?=\s))*)\s+")


@dataclass
class Material:
    color: np.ndarray | None = None
    texture: Texture | None = None
    uv_scale: tuple[float, ...] = (1, 1)
    uv_offset: tuple[float, ...] = (0, 0)


@dataclass
class MaterialLibrary:
    materials: dict[str, Material] = field(default_factory=dict)
    missing_files: list[str] = field(default_factory=list)


def read_materials(directory: Path, references: Iterable[str]) -> MaterialLibrary:
    """The materials of the `mtllib` arguments `references`, in an OBJ file in `directory`."""
    library = MaterialLibrary()
    for reference in references:
        # The argument is one name with spaces, or else several names.
        names = [reference] if find_referenced_file(directory, reference) else reference.split()
        for name in names:
            if path := find_referenced_file(directory, name):
                _read_library(path, library)
            else:
                library.missing_files.append(name)
    return library


def _read_library(path: Path, library: MaterialLibrary) -> None:
    material = Material()
    for line in path.read_text("utf-8-sig", errors="replace").splitlines():
        keyword, *arguments = line.split(None, 1) or [""]
        argument = "".join(arguments).strip()
        match keyword.lower():
            case "newmtl":
                material = library.materials[argument] = Material()
            case "kd":
                values = argument.partition("#")[0].split()[:3]
                if len(values) in (1, 3) and all(map(is_number, values)):
                    material.color = normalize_colors(np.resize(np.array(values, float), 3))
            case "map_kd":
                _read_texture(path.parent, argument, material, library)


def _read_texture(
    directory: Path, argument: str, material: Material, library: MaterialLibrary
) -> None:
    while option := _TEXTURE_OPTION.match(argument):
        argument = argument[option.end() :]
        values = [float(value) for value in option[2].split() if is_number(value)]
        if option[1] == "s":
            material.uv_scale = (*values, 1, 1)[:2]
        elif option[1] == "o":
            material.uv_offset = (*values, 0, 0)[:2]
    if path := find_referenced_file(directory, argument):
        material.texture = create_texture(path, str(path))
    else:
        library.missing_files.append(argument)
