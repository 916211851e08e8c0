"""Conversion of stored colors and intensity to the ranges of `Shape`, and texture files."""

import io
import os
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from pcwt.errors import PcwtError
from pcwt.geometry.materials import Texture

_SH_DC_WEIGHT = 0.28209479177387814  # the spherical harmonic of degree 0, 1 / (2 sqrt(pi))
# Fractional values up to this are a 0..1 color that overshoots, not a very dark 8-bit one.
_MAX_FLOAT_COLOR = 2
_MIN_OPAQUE_PACKED_COLOR = 0xFF000000
_IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "DDS", "TGA")


def normalize_colors(values: np.ndarray) -> np.ndarray:
    """Float32 in 0..1, from values in 0..1, 0..255 or 0..65,535, as their maximum indicates.

    Values of an integer dtype are never in 0..1. Non-finite values become 0.
    """
    if values.dtype == np.uint8:
        return values / np.float32(255)
    colors = _replace_non_finite(values)
    maximum = colors.max(initial=0)
    is_unit_range = values.dtype.kind == "f" and (
        maximum <= 1 or (maximum <= _MAX_FLOAT_COLOR and (colors % 1).any())
    )
    if not is_unit_range:
        colors /= np.float32(255 if maximum < 256 else 65_535)
    return colors.clip(0, 1, out=colors)


def convert_intensity(values: np.ndarray) -> np.ndarray | None:
    """Float32 (N,) in the stored units. None if all are 0, which marks an unused field."""
    intensity = _replace_non_finite(values)
    return intensity if intensity.any() else None


def convert_splat_colors(coefficients: np.ndarray) -> np.ndarray:
    """The base colors (N, 3) of Gaussian splats, from `f_dc_0` to `f_dc_2`."""
    return (0.5 + _SH_DC_WEIGHT * _replace_non_finite(coefficients)).clip(0, 1)


def unpack_colors(packed: np.ndarray) -> np.ndarray:
    """Colors (N, 3) from PCL's 0xAARRGGBB values (N,), as integers or as the bits of float32."""
    if packed.dtype.kind == "f":
        bits = packed.astype(np.float32).view(np.uint32)
        # Text can hold the integers under a float type. As floats, their alpha would vary.
        is_whole = packed.dtype == np.float64 and not (packed % 1).any()
        if not (is_whole and (np.ptp(bits >> 24) or packed.min() >= _MIN_OPAQUE_PACKED_COLOR)):
            packed = bits
    channels = packed.astype(np.int64).astype("<u4").view(np.uint8).reshape(-1, 4)
    return normalize_colors(channels[:, 2::-1])


def find_referenced_file(directory: Path, reference: str) -> Path | None:
    """The regular file that a mesh in `directory` references, or None if it does not exist.

    An absolute path is one on its author's machine, so only its last component is used.
    """
    path = PureWindowsPath(reference.strip('"'))  # It accepts both separators.
    candidates = [Path(path.name)] if path.anchor else [Path(*path.parts), Path(path.name)]
    for candidate in candidates:
        if os.path.isfile(directory / candidate):  # noqa: PTH113 (`is_file` raises on a long name)
            return directory / candidate
    return None


def create_texture(source: Path | bytes, name: str) -> Texture:
    """The texture in an image file or its bytes. `name` identifies it in messages."""
    return Texture(partial(_decode_image, source, name))


def _decode_image(source: Path | bytes, name: str) -> np.ndarray:
    from PIL import Image

    try:
        stream = source if isinstance(source, Path) else io.BytesIO(source)
        with Image.open(stream, formats=_IMAGE_FORMATS) as image:
            return np.asarray(image.convert("RGB"))
    except Exception as error:  # Pillow's decoders raise many types on a damaged file.
        raise PcwtError(f"{name}: the texture is damaged, or in an unsupported format") from error


def _replace_non_finite(values: np.ndarray) -> np.ndarray:
    """A float32 copy, with 0 for each NaN or infinity."""
    converted = values.astype(np.float32)
    if values.dtype.kind == "f":
        converted[~np.isfinite(converted)] = 0
    return converted
