"""The encoder's model of rate and distortion, in units of the cutoff squared.

A cost is the squared error plus Lagrange multipliers times the power and the real values used.
"""

import numpy as np

from pcwt.codec.attributes.allocation import Allocation
from pcwt.codec.attributes.spectrum import (
    BAND_COUNT,
    BANDWIDTH_COUNT,
    LEVELS_PER_BAND,
    LEVELS_PER_OCTAVE,
    MODEL_COUNT,
    compute_levels,
)

# Above this range, more would be analog, and an erased symbol would discolor a whole box.
_DESIGN_SNR_RANGE_DB = (-5.0, 12.0)
_MEAN_TO_CUTOFF_RATIO = 2.4  # Of the standard deviations that are sent, on typical scans.
_MAX_NOISE = 0.7
_STEP_FACTOR = 2.5  # sqrt(12) / (2 ln 2), where a bit saves as much power as it costs.


class CostModel:
    """A bit of side information displaces `values_per_bit` real values."""

    def __init__(self, snr_db: float, values_per_bit: float) -> None:
        snr = 10 ** (np.clip(snr_db, *_DESIGN_SNR_RANGE_DB) / 10)
        noise = min(_MEAN_TO_CUTOFF_RATIO / (1 + snr), _MAX_NOISE)
        value_cost = (1 - noise) ** 2
        self.values_per_bit = values_per_bit
        self.bit_cost = values_per_bit * (noise**2 * snr + value_cost)
        step = _STEP_FACTOR * self.bit_cost / noise
        levels = np.round(LEVELS_PER_OCTAVE * np.log2([step, noise])).astype(int)
        self.allocation = Allocation(*levels.tolist())

        slopes, bandwidths = np.divmod(np.arange(MODEL_COUNT)[:, None], BANDWIDTH_COUNT)
        centers = LEVELS_PER_BAND * np.arange(BAND_COUNT) + LEVELS_PER_BAND // 2
        levels = compute_levels(slopes, bandwidths, centers)
        is_sent, variances = levels >= 0, np.exp2(2 * levels / LEVELS_PER_OCTAVE)
        deviations = self.allocation.compute_deviations(levels)
        analog_fractions = deviations**2 / variances
        bits_per_energy = (1 - analog_fractions) / (2 * np.log(2) * variances)
        bits_per_term = -np.log2(analog_fractions) / 2 - bits_per_energy * variances
        shrinkage = 1 - noise / deviations
        self._prices = np.hstack(
            [
                is_sent * analog_fractions * noise * shrinkage / deviations
                + self.bit_cost * bits_per_energy,
                np.where(is_sent, analog_fractions * (noise / deviations) ** 2, 1),
                is_sent * (deviations * noise * shrinkage + value_cost)
                + self.bit_cost * bits_per_term,
                np.ones((MODEL_COUNT, 1)),
            ]
        )
        self._rates = np.zeros_like(self._prices)
        self._rates[:, :BAND_COUNT] = values_per_bit * bits_per_energy
        self._rates[:, 2 * BAND_COUNT : -1] = is_sent + values_per_bit * bits_per_term

    def compute_prices(self, cutoff: float) -> np.ndarray:
        """The cost (models, features) of a unit of each of a box's features."""
        return self._prices * _compute_feature_scales(cutoff)

    def count_values(self, features: np.ndarray, models: np.ndarray, cutoff: float) -> np.ndarray:
        """The real values that each box's terms take under `models`, digital bits included."""
        return (features * self._rates[models]) @ _compute_feature_scales(cutoff)


def _compute_feature_scales(cutoff: float) -> np.ndarray:
    return np.repeat([cutoff**-2, 1, cutoff**-2], [2 * BAND_COUNT, BAND_COUNT, 1])
