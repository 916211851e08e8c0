"""From side information and noisy symbols to the color or intensity of any points."""

import numpy as np

from pcwt.codec.attributes.blending import evaluate_series
from pcwt.codec.attributes.color_space import convert_from_channels
from pcwt.codec.attributes.layers import split_layers
from pcwt.codec.attributes.mean_value import decode_mean_value
from pcwt.codec.attributes.side_information import (
    GAIN_LEVELS_PER_OCTAVE,
    MEAN_VALUE_FLAG,
    decode_side_information,
)
from pcwt.symbols import complex_to_real

_MIN_NOISE_VARIANCE = 1e-12


def decode_attributes(
    side_information: bytes,
    symbols: np.ndarray,
    noise_variance: np.ndarray,
    depths: np.ndarray,
    cells: np.ndarray,
    points: np.ndarray,
) -> np.ndarray:
    """Float32 RGB (N, 3) in [0, 1], or intensity (N, 1), at `points` (N, 3) in the root's frame.

    `depths` and `cells` are those of the encoder's tiles. `noise_variance` is that of each of
    `symbols`, and is infinite for an erased one. `side_information` may end in extra zero bytes.
    """
    if side_information[0] & MEAN_VALUE_FLAG:
        return np.tile(decode_mean_value(side_information), (len(points), 1))
    header, description = decode_side_information(side_information, depths, cells)
    layers = split_layers(header, description, 2 * len(symbols))
    gain = 2 ** (header.gain_level / GAIN_LEVELS_PER_OCTAVE)
    is_received = np.isfinite(symbols) & np.isfinite(noise_variance)
    variances = np.where(is_received, np.maximum(noise_variance, _MIN_NOISE_VARIANCE), np.inf)
    precisions = np.repeat(2 / variances.astype(float), 2)
    reals = complex_to_real(np.where(is_received, symbols, 0))

    # The LMMSE estimate of each residual, from all the real values that carry it.
    amplitudes, count = gain * np.sqrt(layers.powers), len(layers.base)
    matched = amplitudes * np.bincount(layers.slots, precisions * reals, count)
    snr = amplitudes**2 * np.bincount(layers.slots, precisions, count)
    coefficients = layers.base + layers.deviations * matched / (1 + snr)
    points = np.ascontiguousarray(points, float)
    channels = evaluate_series(description.boxes, layers.terms, coefficients, points)
    header.chroma_axes.rotate_channels(channels, is_inverse=True)
    return convert_from_channels(channels, header.intensity_range)
