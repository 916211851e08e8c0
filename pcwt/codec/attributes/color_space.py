"""Attribute values as the channels that are coded: luma and scaled chroma, or one intensity."""

from typing import NamedTuple

import numpy as np

_CHROMA_SCALE = 0.6  # A squared error in chroma counts this much, squared, of one in luma.
CHROMA_ANGLE_COUNT = 32
_CHROMA_LAG = 32
_MAX_BANDWIDTH_OFFSET = 7  # The variance falls by about half with each band.
_LUMA = np.array([0.2126, 0.7152, 0.0722])  # BT.709.
_FROM_RGB = np.stack(
    [
        _LUMA,
        _CHROMA_SCALE * ([0, 0, 1] - _LUMA) / 1.8556,
        _CHROMA_SCALE * ([1, 0, 0] - _LUMA) / 1.5748,
    ]
)

IntensityRange = tuple[float, float] | None
"""The least and the greatest intensity, or None for color."""


class ChromaAxes(NamedTuple):
    """Chroma is rotated by `angle` 32nds of a half turn, onto its principal axes.

    The minor axis gets `bandwidth_offset` fewer bands, or its noise would show as false hues.
    """

    angle: int = 0
    bandwidth_offset: int = 0

    def rotate_channels(self, channels: np.ndarray, is_inverse: bool = False) -> None:
        """In place. Intensity is left as it is."""
        if channels.shape[1] == 3:
            radians = np.pi * self.angle / CHROMA_ANGLE_COUNT * (-1 if is_inverse else 1)
            cosine, sine = np.cos(radians), np.sin(radians)
            channels[:, 1:] = channels[:, 1:] @ [[cosine, -sine], [sine, cosine]]


def measure_chroma_axes(channels: np.ndarray) -> ChromaAxes:
    """From the differences between nearby rows of `channels`, which are in Morton order."""
    differences = channels[_CHROMA_LAG:, 1:] - channels[:-_CHROMA_LAG, 1:]
    if not differences.any():
        return ChromaAxes()
    (minor, major), vectors = np.linalg.eigh(differences.T @ differences)
    angle = round(np.arctan2(vectors[1, 1], vectors[0, 1]) / np.pi * CHROMA_ANGLE_COUNT)
    offset = round(np.log2(major / max(minor, major / 2**_MAX_BANDWIDTH_OFFSET)))
    return ChromaAxes(angle % CHROMA_ANGLE_COUNT, offset)


def measure_intensity_range(values: np.ndarray) -> IntensityRange:
    if values.shape[1] == 3:
        return None
    return float(np.float32(values.min())), float(np.float32(values.max()))


def convert_to_channels(values: np.ndarray, intensity_range: IntensityRange) -> np.ndarray:
    """Channels (N, 3) or (N, 1) within [-0.5, 0.5]."""
    if intensity_range is None:
        return (values - 0.5) @ _FROM_RGB.T
    low, high = intensity_range
    return (values - (low + high) / 2) / (high - low or 1)


def convert_from_channels(channels: np.ndarray, intensity_range: IntensityRange) -> np.ndarray:
    """Float32 RGB in [0, 1], or intensity within its range."""
    if intensity_range is None:
        return np.clip(channels @ np.linalg.inv(_FROM_RGB).T + 0.5, 0, 1).astype(np.float32)
    low, high = intensity_range
    return np.clip(channels * (high - low) + (low + high) / 2, low, high).astype(np.float32)
