"""Dividing power, bandwidth and digital bits among the coefficients. Both ends compute this."""

from dataclasses import dataclass
from math import gcd
from typing import NamedTuple

import numpy as np

from pcwt.codec.attributes.boxes import Boxes
from pcwt.codec.attributes.spectrum import (
    LEVELS_PER_OCTAVE,
    compute_aspects,
    compute_levels,
    list_frequencies,
)

DENSITY_STEP_OCTAVES = 2.0
_DIGITAL_MARGIN = 40  # Coefficients this many levels below the quantizer's step are all analog.
_RESIDUAL_PRECISION = 12.0  # The step squared, over the variance of the quantization error.
_MIN_RELATIVE_POWER = 0.3
_CONSTANT_TERM_BOOST, _MIN_CONSTANT_LEVEL = 24, 24
_SPARE_BAND_COUNT = 2  # Bands below the cutoff, which are sent if real values remain.
_GOLDEN_RATIO_PPM = 618_034


@dataclass(frozen=True)
class Allocation:
    """Levels relative to the cutoff: of the quantizer's step, and of the channel's noise."""

    step_level: int
    noise_level: int

    @property
    def step(self) -> float:
        return 2 ** (self.step_level / LEVELS_PER_OCTAVE)

    @property
    def noise(self) -> float:
        return 2 ** (self.noise_level / LEVELS_PER_OCTAVE)

    def select_digital(self, levels: np.ndarray) -> np.ndarray:
        return levels > self.step_level - _DIGITAL_MARGIN

    def compute_deviations(self, levels: np.ndarray) -> np.ndarray:
        """The standard deviation of the analog part: a coefficient, or its quantization error."""
        precisions = np.exp2(-2 * levels / LEVELS_PER_OCTAVE)
        return (
            precisions + self.select_digital(levels) * _RESIDUAL_PRECISION / self.step**2
        ) ** -0.5

    def compute_powers(self, deviations: np.ndarray) -> np.ndarray:
        """The power, relative to the noise, that minimizes the total error of an LMMSE receiver."""
        return np.maximum(deviations / self.noise - 1, _MIN_RELATIVE_POWER)


class Spectra(NamedTuple):
    """For each box, its slope, its bandwidths (count, 2) of luma and chroma, and its density."""

    slopes: np.ndarray
    bandwidths: np.ndarray
    density_levels: np.ndarray


class Terms(NamedTuple):
    """The terms of every series, in order. Series `i` is channel `i % C` of box `i // C`."""

    series: np.ndarray
    frequencies: np.ndarray
    levels: np.ndarray

    @property
    def is_constant(self) -> np.ndarray:
        return self.frequencies.sum(axis=1) == 0

    def select(self, indices: np.ndarray) -> "Terms":
        return Terms(*(column[indices] for column in self))


def quantize_densities(boxes: Boxes, weights: np.ndarray) -> np.ndarray:
    """The levels of the boxes' fractions of the points, `weights`, per unit of projected area."""
    octaves = np.log2(weights / boxes.face_sides.prod(axis=1))
    return np.round(octaves / DENSITY_STEP_OCTAVES).astype(int)


def compute_weights(boxes: Boxes, density_levels: np.ndarray) -> np.ndarray:
    return boxes.face_sides.prod(axis=1) * np.exp2(DENSITY_STEP_OCTAVES * density_levels)


def expand_bandwidths(bandwidths: np.ndarray, offsets: list[int]) -> np.ndarray:
    """From those of luma and chroma (boxes, 2) to each channel's (boxes, C)."""
    return np.maximum(bandwidths[:, [0, 1, 1][: len(offsets)]] - offsets, 0)


def list_terms(boxes: Boxes, spectra: Spectra, bandwidth_offsets: list[int]) -> Terms:
    channel_count = len(bandwidth_offsets)
    bandwidths = expand_bandwidths(spectra.bandwidths, bandwidth_offsets).ravel()
    aspects = np.repeat(compute_aspects(boxes.face_sides), channel_count)
    series, frequencies, log_frequencies = list_frequencies(aspects, bandwidths + _SPARE_BAND_COUNT)
    slopes = spectra.slopes[series // channel_count]
    levels = compute_levels(slopes, bandwidths[series], log_frequencies)
    terms = Terms(series, frequencies, levels)
    levels[terms.is_constant] = compute_constant_levels(levels[terms.is_constant])
    return terms


def compute_constant_levels(lowest_frequency_levels: np.ndarray) -> np.ndarray:
    return np.maximum(lowest_frequency_levels + _CONSTANT_TERM_BOOST, _MIN_CONSTANT_LEVEL)


def assign_slots(levels: np.ndarray, slot_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The ascending indices of the terms that are sent, and which of them each real value carries.

    The highest levels are sent, and repeated if slots remain. A golden-ratio stride interleaves
    them, so that every run of symbols has about the same power, and a fade is spread over the scan.
    """
    sent = np.sort(np.argsort(-levels, kind="stable")[:slot_count])
    stride = len(sent) * _GOLDEN_RATIO_PPM // 1_000_000
    while gcd(stride, len(sent)) != 1:
        stride += 1
    return sent, np.arange(slot_count) * stride % len(sent)
