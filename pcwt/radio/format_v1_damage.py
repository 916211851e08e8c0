"""Detect dropouts and interference in a version 1 burst, whose payload is not spread.

There are two sources of evidence: the residuals at the known symbols, and the energy of each
cloud, whose transmitted symbols have a mean power of exactly 1. Neither depends on how a model
distributes that energy, so neither does the false-alarm rate.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import gammainccinv

from pcwt.radio.burst import DAMAGE_MESSAGE, BurstError
from pcwt.radio.damage import (
    DAMAGE_Z_SCORE,
    DROPOUT_EDGE_VARIANCE,
    EDGE_SYMBOL_COUNT,
    MIN_DROPOUT_VARIANCE,
    MIN_GAIN_ERROR,
    compute_energy_z_score,
)

_MIN_SEVERE_VARIANCE = 0.05  # noise that is uneven but weaker than this never rejects a burst
_MIN_SEVERE_POWER_ERROR = 0.25
_SEVERE_Z_SCORE = 6.0
_LOCAL_FALSE_ALARM_RATE = 1e-6  # per known symbol and window length
_DROPOUT_LOG_LIKELIHOOD_RATIO = 7.0
_GAIN_WINDOW = 32


@dataclass(frozen=True, eq=False)
class PayloadChecker:
    """Estimates the noise variance of each payload symbol. Arrays span the burst, as (length,)."""

    symbols: np.ndarray
    """Equalized, so that each is the transmitted symbol plus noise."""
    is_known: np.ndarray
    residuals: np.ndarray
    """At each known symbol, received over transmitted, minus 1. Elsewhere 0."""
    noise_variance: float
    """The mean over the known symbols."""
    local_variance: np.ndarray
    """`noise_variance`, raised where nearby known symbols are significantly noisier."""
    gain_error_variance: float
    """The variance of the channel's amplitude about the equalizer's estimate."""

    @classmethod
    def from_burst(
        cls, symbols: np.ndarray, is_known: np.ndarray, errors: np.ndarray, noise_variance: float
    ) -> "PayloadChecker":
        """`errors` has one residual per known symbol. Raises `BurstError` on severe damage."""
        if _has_severe_damage(errors):
            raise BurstError(DAMAGE_MESSAGE)
        residuals = np.zeros_like(symbols)
        residuals[is_known] = errors
        local_variance = np.interp(
            np.arange(len(symbols)),
            np.flatnonzero(is_known),
            _estimate_local_variance(errors, noise_variance),
        )
        gain_variance = _estimate_gain_error_variance(errors, noise_variance)
        return cls(symbols, is_known, residuals, noise_variance, local_variance, gain_variance)

    def estimate_variance(self, indices: np.ndarray) -> np.ndarray:
        """The noise variance (S,) of the cloud at these burst indices; infinite where erased.

        Raises `BurstError` if the damage is severe.
        """
        power = np.square(abs(self.symbols[indices]), dtype=np.float64)
        z_score = self._compute_energy_z_score(power)
        power_error = abs(power.mean() - 1 - self.noise_variance)
        erased = self._find_dropout(indices, z_score)
        severe = abs(z_score) > _SEVERE_Z_SCORE and power_error > _MIN_SEVERE_POWER_ERROR
        if severe or erased.all():
            raise BurstError(DAMAGE_MESSAGE)

        variance = self.local_variance[indices]
        near_dropout = maximum_filter1d(erased, 2 * EDGE_SYMBOL_COUNT + 1)
        variance = np.maximum(variance, near_dropout * DROPOUT_EDGE_VARIANCE)
        if abs(z_score) > DAMAGE_Z_SCORE:
            # Excess or missing energy is error energy. What is not yet located is spread evenly.
            located = np.where(erased, 1, variance - self.noise_variance).mean()
            variance = variance + max(power_error - located, 0)
        return np.where(erased, np.inf, variance)

    def _compute_energy_z_score(self, power: np.ndarray) -> float:
        noise = self.noise_variance
        # `noise` is itself a mean over the known symbols.
        estimate_variance = noise**2 / (4 * (1 + noise) * np.count_nonzero(self.is_known))
        return compute_energy_z_score(
            power.mean(), len(power), noise, estimate_variance + self.gain_error_variance
        )

    def _find_dropout(self, indices: np.ndarray, z_score: float) -> np.ndarray:
        """A mask (S,) of the cloud's most likely run of absent symbols, if the evidence suffices.

        Weak payload symbols locate the run. They are no evidence for it, because a codeword may
        contain them; only the known symbols in the run and the cloud's energy deficit are.
        """
        span = slice(indices[0] - 1, indices[-1] + 2)
        noise = max(self.noise_variance, MIN_DROPOUT_VARIANCE)
        is_known = self.is_known[span]
        log_ratio = np.where(
            is_known,
            -(1 + 2 * self.residuals[span].real) / noise,
            np.log1p(1 / noise) - abs(self.symbols[span]) ** 2 / (noise * (1 + noise)),
        )
        run = _find_maximum_subarray(log_ratio)
        evidence = max(log_ratio[run][is_known[run]].sum(), 0) + min(z_score, 0) ** 2 / 2
        offsets = indices - span.start
        in_run = (run.start <= offsets) & (offsets < run.stop)
        # Each known symbol is another chance of a false alarm, so their count raises the threshold.
        threshold = _DROPOUT_LOG_LIKELIHOOD_RATIO + np.log1p(np.count_nonzero(is_known))
        return in_run & (evidence > threshold)


def _find_maximum_subarray(values: np.ndarray) -> slice:
    """The contiguous run with the largest sum; empty if no value is positive."""
    prefix_sums = np.concatenate([[0], np.cumsum(values)])
    stop = int((prefix_sums - np.minimum.accumulate(prefix_sums)).argmax())
    return slice(int(prefix_sums[: stop + 1].argmin()), stop)


def _estimate_local_variance(errors: np.ndarray, noise_variance: float) -> np.ndarray:
    """At each known symbol, the largest significant windowed error power, else the mean."""
    power = abs(errors) ** 2
    variance = np.full(len(errors), noise_variance)
    for window in (1, 4, 16):
        local = uniform_filter1d(power, window, mode="constant")
        threshold = noise_variance * gammainccinv(window, _LOCAL_FALSE_ALARM_RATE) / window
        variance = np.maximum(variance, np.where(local > threshold, local, 0))
    return variance


def _estimate_gain_error_variance(errors: np.ndarray, noise_variance: float) -> float:
    """Slow gain drift plus estimation error, which change a cloud's energy without damaging it."""
    local_gain_error = uniform_filter1d(errors.real, _GAIN_WINDOW)
    drift = float(np.mean(local_gain_error**2)) - noise_variance / (2 * _GAIN_WINDOW)
    return max(drift, MIN_GAIN_ERROR**2) + noise_variance / (2 * len(errors))


def _has_severe_damage(errors: np.ndarray) -> bool:
    """Whether a run of known symbols is noisier or weaker than stationary noise could make it."""
    power = abs(errors) ** 2
    noise = max(float(np.median(power) / np.log(2)), _MIN_SEVERE_VARIANCE)
    for window in (1, 8, 32):
        max_power = uniform_filter1d(power, window, mode="constant").max()
        max_attenuation = -uniform_filter1d(errors.real, window, mode="constant").min()
        if max_power > noise * gammainccinv(window, 1e-12) / window:
            return True
        if max_attenuation > max(0.5, 6 * np.sqrt(noise / (2 * window))):
            return True
    return False
