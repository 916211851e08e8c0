"""Synchronize and equalize one burst, from whichever of its symbols are known."""

from dataclasses import dataclass
from functools import partial
from math import pi, sqrt

import numpy as np
from scipy.linalg.blas import cherk

from pcwt.jit import jit_compile
from pcwt.radio.damage import MIN_GAIN_ERROR, estimate_symbol_variances
from pcwt.radio.gain_tracking import track_gain
from pcwt.radio.least_squares import solve_nested
from pcwt.radio.pulse import HALF_SPAN_SYMBOLS, apply_matched_filter
from pcwt.radio.sample_buffer import SampleBuffer

_HALF_TAP_COUNT = 12  # on each side of the center, half a symbol apart
_CLOCK_OFFSET_STD = 100e-6  # the prior
_TIMING_SLOPE = 1.8  # of the early-late error per symbol of delay, for this pulse
_MAX_TIMING_ERROR_RATIO = 0.025  # of the noise variance, which is 0.1 dB
_MAX_REFIT_COUNT = 2
_MIN_NOISE_VARIANCE = 1e-9
_ACQUISITION_OVERSAMPLING = 4

# The regressors in order of importance: three taps, the three spurious signals, the other taps.
_SPUR_COLUMNS = np.arange(3, 6)
_TAP_RANKS = np.argsort(np.argsort(abs(np.arange(-_HALF_TAP_COUNT, _HALF_TAP_COUNT + 1) - 0.1)))
_TAP_COLUMNS = np.where(_TAP_RANKS < 3, _TAP_RANKS, _TAP_RANKS + len(_SPUR_COLUMNS))


@dataclass(frozen=True, eq=False)
class EqualizerOutput:
    """The start of a burst, descrambled. Arrays have one entry a symbol."""

    symbols: np.ndarray
    """The sent symbols plus zero-mean noise. A known symbol is left out of its own estimate."""
    reference: np.ndarray
    """The known symbols, and 0 elsewhere."""
    gains: np.ndarray
    """The complex gain that was divided out."""
    noise_variance: float
    """Of the undamaged symbols."""
    variances: np.ndarray
    """`noise_variance`, more under interference, and infinite in a dropout."""
    gain_error_variance: float
    """Of the relative amplitude of `gains`."""

    def compute_errors(self) -> np.ndarray:
        """At each known symbol in order, received over sent, minus 1."""
        is_known = self.reference != 0
        return self.symbols[is_known] * self.reference[is_known].conj() - 1

    def measure_final_amplitude(self, count: int) -> float:
        """The lower amplitude of the last `count` and 2 `count` known symbols, over the burst's."""
        return _measure_final_amplitude(self.symbols, self.reference, self.gains, count)


@dataclass(frozen=True, eq=False)
class _Fit:
    output: EqualizerOutput
    taps: np.ndarray
    indices: np.ndarray
    """Of the known symbols that were fitted."""


class Equalizer:
    """A least-squares filter at two taps a symbol, followed by a gain and phase tracker.

    The filter also cancels three spurious signals: the receiver's DC offset, the image from its IQ
    imbalance, and the transmitter's carrier leakage. Each call of `equalize` refines the taps, the
    frequency and the clock for the next, so call it on ever longer or better known parts.
    """

    def __init__(
        self, buffer: SampleBuffer, start: float, frequency_offset: float, is_inverted: bool
    ) -> None:
        self._buffer = buffer
        self._start = start
        self._is_inverted = is_inverted
        self._taps = np.zeros(2 * _HALF_TAP_COUNT + 1, np.complex64)
        self._taps[_HALF_TAP_COUNT] = 1
        self.frequency_offset = -frequency_offset if is_inverted else frequency_offset
        """After any inversion is undone, as a fraction of the symbol rate."""
        self.clock_offset = 0.0
        """How much longer than nominal a symbol lasts, as a fraction."""
        self.has_converged = False
        """Whether the last clock correction is too small to lower the noise of another call."""

    def get_symbol_time(self, index: float) -> float:
        """The center of this symbol, in nominal symbols from the start of the stream."""
        return self._start + index * (1 + self.clock_offset)

    def acquire_burst(
        self, reference: np.ndarray, scrambler: np.ndarray, max_frequency_error: float
    ) -> np.ndarray:
        """Refine the frequency and the timing. The arguments are as for `equalize`.

        Returns the matched filter's symbols, descrambled and weighted by the conjugate gain.
        """
        (indices,) = reference.nonzero()
        known = (reference * scrambler)[indices]
        samples, times = self._read_samples(len(reference), margin=1)
        frequency_error, delay = _estimate_offsets(
            self._apply_matched_filter(samples, times), known, indices, max_frequency_error
        )
        self.frequency_offset += frequency_error
        self._start += delay
        symbol_times = times[2:-2:2] + delay * self._buffer.samples_per_symbol
        symbols = self._apply_matched_filter(samples, symbol_times)
        estimates = track_gain(indices, symbols[indices] * known.conj())
        gains, _, _ = _remove_gain(symbols, reference, scrambler, indices, *estimates)
        return symbols * (gains * gains.conj())

    def equalize(self, reference: np.ndarray, scrambler: np.ndarray) -> EqualizerOutput:
        """Equalize as many symbols as `reference` has: unscrambled, and 0 where unknown."""
        samples, times = self._read_samples(len(reference), margin=_HALF_TAP_COUNT // 2)
        filtered = self._apply_matched_filter(samples, times)
        image = self._apply_matched_filter(samples.conj(), times)
        carrier_step = -2 * pi * self.frequency_offset * (1 + self.clock_offset)
        spurs = _prepare_regressors(filtered, image, self._taps, carrier_step)

        (known_indices,) = reference.nonzero()
        fit = self._fit(filtered, spurs, reference, scrambler, known_indices)
        for _ in range(_MAX_REFIT_COUNT):
            is_clean = fit.output.variances[known_indices] == fit.output.noise_variance
            indices = known_indices[is_clean]
            if len(indices) == len(fit.indices) or 3 * len(indices) < len(known_indices):
                break
            fit = self._fit(filtered, spurs, reference, scrambler, indices)

        self._taps = fit.taps
        self._update_synchronization(filtered, fit, scrambler)
        return fit.output

    def _read_samples(self, symbol_count: int, margin: int) -> tuple[np.ndarray, np.ndarray]:
        """The samples around `symbol_count` symbols with `margin` more on each side.

        Also returns the time in those samples of every half symbol.
        """
        rate = self._buffer.samples_per_symbol
        start, step = self.get_symbol_time(-margin) * rate, (1 + self.clock_offset) * rate / 2
        time_count = 2 * (symbol_count + 2 * margin) - 1
        first = int(start) - HALF_SPAN_SYMBOLS * rate
        stop = int(start + step * (time_count - 1)) + HALF_SPAN_SYMBOLS * rate
        times = np.arange(start - first, start - first + step * (time_count - 0.5), step)
        samples = self._buffer.read_normalized(first, stop)
        return samples.conj() if self._is_inverted else samples, times

    def _apply_matched_filter(self, samples: np.ndarray, times: np.ndarray) -> np.ndarray:
        rate = self._buffer.samples_per_symbol
        return apply_matched_filter(samples, rate, times, 2 * pi * self.frequency_offset / rate)

    def _fit(
        self,
        filtered: np.ndarray,
        spurs: np.ndarray,
        reference: np.ndarray,
        scrambler: np.ndarray,
        indices: np.ndarray,
    ) -> _Fit:
        """Fit the taps and the gain to the known symbols at `indices`."""
        known = (reference * scrambler)[indices]
        previous_gains, _, _ = track_gain(
            indices, _observe_gains(filtered, self._taps, known, indices)
        )
        rows = _build_rows(filtered, spurs, known * previous_gains, indices)
        coefficients, leverage = solve_nested(cherk(1, rows.T).T, len(rows))
        taps = coefficients[_TAP_COLUMNS]
        symbols = _apply_taps(filtered, taps)
        observations = _complete_symbols(
            symbols, spurs, coefficients, leverage, rows, known, indices
        )
        gains, noise_variance, mean_leverage = _remove_gain(
            symbols, reference, scrambler, indices, *track_gain(indices, observations)
        )
        noise_variance = max(noise_variance, _MIN_NOISE_VARIANCE)
        output = EqualizerOutput(
            symbols,
            reference,
            gains,
            noise_variance,
            estimate_symbol_variances(symbols, reference, noise_variance),
            noise_variance * (1 + noise_variance) * mean_leverage / 2 + MIN_GAIN_ERROR**2,
        )
        return _Fit(output, taps, indices)

    def _update_synchronization(
        self, filtered: np.ndarray, fit: _Fit, scrambler: np.ndarray
    ) -> None:
        """Regress the timing and phase errors on time. The taps hold the timing at its mean."""
        output = fit.output
        center, time_spread, timing_moment, phase_moment = _correlate_errors_with_time(
            output.symbols,
            output.reference,
            scrambler,
            output.gains,
            filtered,
            fit.taps,
            fit.indices,
        )
        noise = output.noise_variance
        prior = noise * (1 + noise) / (_TIMING_SLOPE * _CLOCK_OFFSET_STD) ** 2
        step = (-timing_moment / _TIMING_SLOPE - prior * self.clock_offset) / (time_spread + prior)
        self.clock_offset += step
        self._start -= step * center
        timing_error_variance = (_TIMING_SLOPE * step * len(output.symbols)) ** 2 / 12
        self.has_converged = timing_error_variance < _MAX_TIMING_ERROR_RATIO * noise
        self.frequency_offset += phase_moment / (2 * pi * time_spread)


@partial(jit_compile, fastmath=True)
def _estimate_offsets(
    filtered: np.ndarray, known: np.ndarray, indices: np.ndarray, max_frequency: float
) -> tuple[float, float]:
    """The frequency in cycles a symbol, and the delay in symbols, of `known` at `indices`.

    `filtered` has two samples a symbol, from symbol -1. The periodogram is of the phases alone, so
    that an impulse does not move its peak.
    """
    step = 1 / (_ACQUISITION_OVERSAMPLING * indices[-1])
    max_bin = int(max_frequency / step) + 1
    count = len(indices)
    phasors, rotations = np.empty(count, np.complex64), np.empty(count, np.complex64)
    for k in range(count):
        product = filtered[2 * indices[k] + 2] * known[k].conjugate()
        rotations[k] = _compute_phasor(-step * indices[k])
        scale = 1 / np.sqrt(product.real**2 + product.imag**2 + 1e-30)
        phasors[k] = product * scale * _compute_phasor(step * max_bin * indices[k])
    spectrum, peak = np.empty(2 * max_bin + 1), 1
    for frequency_bin in range(len(spectrum)):
        total = np.complex64(0)
        for k in range(count):
            total += phasors[k]
            phasors[k] *= rotations[k]
        spectrum[frequency_bin] = np.sqrt(total.real**2 + total.imag**2)
        if 1 < frequency_bin < len(spectrum) - 1 and spectrum[frequency_bin] > spectrum[peak]:
            peak = frequency_bin
    fraction = _interpolate_peak(spectrum[peak - 1], spectrum[peak], spectrum[peak + 1])
    frequency = (peak - max_bin + fraction) * step

    early = prompt = late = 0j
    for k in range(count):
        weight = known[k].conjugate() * _compute_phasor(-frequency * indices[k])
        early += filtered[2 * indices[k] + 1] * weight
        prompt += filtered[2 * indices[k] + 2] * weight
        late += filtered[2 * indices[k] + 3] * weight
    return frequency, _interpolate_peak(abs(early), abs(prompt), abs(late)) / 2


@partial(jit_compile, fastmath=True)
def _compute_phasor(cycles: float) -> complex:
    angle = np.float32(2 * pi * cycles)
    return complex(np.cos(angle), np.sin(angle))


@partial(jit_compile, fastmath=True)
def _interpolate_peak(before: float, center: float, after: float) -> float:
    """The vertex of the parabola through three values, in steps from `center`: -0.5 to 0.5."""
    return (after - before) / (2 * max(2 * center - before - after, abs(after - before), 1e-9))


@partial(jit_compile, fastmath=True)
def _apply_taps(filtered: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """One output a symbol, from `filtered` at two samples a symbol."""
    output = np.zeros((len(filtered) - len(taps)) // 2 + 1, np.complex64)
    for offset in range(len(taps)):
        tap = taps[offset]
        if tap != 0:
            shifted = filtered[offset:]
            for index in range(len(output)):
                output[index] += tap * shifted[2 * index]
    return output


@partial(jit_compile, fastmath=True)
def _prepare_regressors(
    filtered: np.ndarray, filtered_image: np.ndarray, taps: np.ndarray, carrier_step: float
) -> np.ndarray:
    """Scale `filtered` to unit power in place, and return the spurious signals (3, symbols).

    They are the DC offset, the IQ image and the carrier leakage, after derotation.
    """
    scale = _compute_unit_power_scale(filtered)
    for index in range(len(filtered)):
        filtered[index] *= scale
    image = _apply_taps(filtered_image, taps)
    spurs = np.empty((3, len(image)), np.complex64)
    phasor, rotation = 1 + 0j, np.exp(1j * carrier_step)
    for index in range(len(image)):
        spurs[0, index], spurs[1, index], spurs[2, index] = phasor, image[index] * scale, 1
        phasor *= rotation
    return spurs


@partial(jit_compile, fastmath=True)
def _compute_unit_power_scale(values: np.ndarray) -> np.float32:
    energy = 0.0
    for index in range(len(values)):
        energy += values[index].real ** 2 + values[index].imag ** 2
    return np.float32(1 / sqrt(energy / len(values) + 1e-20))


@partial(jit_compile, fastmath=True)
def _observe_gains(
    filtered: np.ndarray, taps: np.ndarray, known: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """The output of `taps` at `indices`, over the `known` symbols, which have unit magnitude."""
    observations = np.empty(len(indices), np.complex64)
    (offsets,) = taps.nonzero()
    for k, index in enumerate(indices):
        total = np.complex64(0)
        for offset in offsets:
            total += taps[offset] * filtered[2 * index + offset]
        observations[k] = total * known[k].conjugate()
    return observations


@jit_compile
def _build_rows(
    filtered: np.ndarray, spurs: np.ndarray, targets: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """For each known symbol, its regressors and then its target scaled to unit mean power."""
    scale = _compute_unit_power_scale(targets)
    rows = np.empty((len(indices), len(_TAP_COLUMNS) + len(_SPUR_COLUMNS) + 1), np.complex64)
    for row, index in enumerate(indices):
        for offset, column in enumerate(_TAP_COLUMNS):
            rows[row, column] = filtered[np.uint64(2 * index + offset)]
        for spur, column in enumerate(_SPUR_COLUMNS):
            rows[row, column] = spurs[spur, index]
        rows[row, -1] = targets[row] * scale
    return rows


@partial(jit_compile, fastmath=True)
def _complete_symbols(
    symbols: np.ndarray,
    spurs: np.ndarray,
    coefficients: np.ndarray,
    leverage: float,
    rows: np.ndarray,
    known: np.ndarray,
    indices: np.ndarray,
) -> np.ndarray:
    """Cancel `spurs` in the taps' output `symbols` in place, and return the gains at `indices`.

    The taps fit the known symbols better than the others, so those become leave-one-out estimates.
    """
    for spur, column in enumerate(_SPUR_COLUMNS):
        coefficient = coefficients[column]
        for index in range(len(symbols)):
            symbols[index] += coefficient * spurs[spur, index]
    observations = np.empty(len(indices), np.complex64)
    for k, index in enumerate(indices):
        symbols[index] = (symbols[index] - leverage * rows[k, -1]) * (1 / (1 - leverage))
        observations[k] = symbols[index] * known[k].conjugate()
    return observations


@partial(jit_compile, fastmath=True)
def _remove_gain(
    symbols: np.ndarray,
    reference: np.ndarray,
    scrambler: np.ndarray,
    indices: np.ndarray,
    known_gains: np.ndarray,
    held_out_gains: np.ndarray,
    leverages: np.ndarray,
) -> tuple[np.ndarray, float, float]:
    """Descramble `symbols` and divide them by the gain, interpolated between `indices`, in place.

    Returns the gains, the mean error power at `indices`, and the mean leverage over the burst.
    """
    gains = np.empty(len(symbols), np.complex64)
    error_energy = leverage_sum = 0.0
    right = 1
    for index in range(len(symbols)):
        if index > indices[right] and right + 1 < len(indices):
            right += 1
        left = right - 1
        fraction = min(max((index - indices[left]) / (indices[right] - indices[left]), 0), 1)
        gain = known_gains[left] + (known_gains[right] - known_gains[left]) * fraction
        nearest = right if fraction > 0.5 else left
        is_fitted = index == indices[nearest]
        if is_fitted:
            gain = held_out_gains[nearest]
        gains[index] = gain
        inverse_power = 1 / (gain.real**2 + gain.imag**2 + 1e-30)
        symbols[index] *= (gain * scrambler[index]).conjugate() * inverse_power
        leverage_sum += leverages[nearest]
        if is_fitted:
            error = symbols[index] - reference[index]
            error_energy += error.real**2 + error.imag**2
    return gains, error_energy / len(indices), leverage_sum / len(symbols)


@partial(jit_compile, fastmath=True)
def _correlate_errors_with_time(
    symbols: np.ndarray,
    reference: np.ndarray,
    scrambler: np.ndarray,
    gains: np.ndarray,
    filtered: np.ndarray,
    taps: np.ndarray,
    indices: np.ndarray,
) -> tuple[float, float, float, float]:
    """The mean of `indices`, and the sums of their offset t from it times t, timing and phase."""
    late_minus_early = np.zeros(len(taps), np.complex64)
    for offset in range(len(taps) - 1):
        late_minus_early[offset + 1] += taps[offset]
        late_minus_early[offset] -= taps[offset + 1]
    slopes = _apply_taps(filtered, late_minus_early)
    center = indices.sum() / len(indices)
    time_spread = timing_moment = phase_moment = phase = 0.0
    previous_gain = gains[indices[0]]
    for index in indices:
        time, gain = index - center, gains[index]
        error = symbols[index] - reference[index]
        rotation = gain * previous_gain.conjugate()
        phase += np.arctan2(rotation.imag, rotation.real)
        previous_gain = gain
        inverse_power = 1 / (gain.real**2 + gain.imag**2 + 1e-30)
        time_spread += time * time
        slope = slopes[index] * scrambler[index].conjugate()
        timing_moment += time * (error * gain * slope.conjugate()).real * inverse_power
        phase_moment += time * (phase + (error * reference[index].conjugate()).imag)
    return center, time_spread, timing_moment, phase_moment


@partial(jit_compile, fastmath=True)
def _measure_final_amplitude(
    symbols: np.ndarray, reference: np.ndarray, gains: np.ndarray, count: int
) -> float:
    amplitude_sum = correlation = 0.0
    lowest, known_count = 1e30, 0
    for index in range(len(symbols) - 1, -1, -1):
        amplitude = np.sqrt(gains[index].real ** 2 + gains[index].imag ** 2)
        amplitude_sum += amplitude
        if known_count < 2 * count and reference[index] != 0:
            correlation += (symbols[index] * reference[index].conjugate()).real * amplitude
            known_count += 1
            if known_count % count == 0:
                lowest = min(lowest, correlation / known_count)
    return lowest * len(symbols) / amplitude_sum
