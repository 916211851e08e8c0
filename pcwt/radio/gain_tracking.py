"""Track a channel's complex gain through a burst, from its known symbols."""

from functools import partial

import numpy as np

from pcwt.jit import jit_compile

_MIN_HALF_WINDOW = 128  # symbols
_COMPLEXITY_PENALTY = 1.0  # per degree of freedom, so that noise rarely selects a short window
_MIN_RELATIVE_GAIN = 0.5  # a deeper fade is a dropout, and dividing by it would hide that


@partial(jit_compile, fastmath=True)
def track_gain(
    indices: np.ndarray, observations: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Smooth `observations` (K,), which are received over sent at increasing `indices`.

    Fits a line within a window around each one. The window is chosen by leave-one-out error, so it
    is the whole burst unless the carrier wanders. Returns the gains, the same with each
    observation left out of its own fit, and each observation's leverage.
    """
    count = len(indices)
    moments = np.zeros((count + 1, 3))
    sums = np.zeros((count + 1, 2), np.complex128)
    for k in range(count):
        time = float(indices[k])
        moments[k + 1, 0] = k + 1
        moments[k + 1, 1] = moments[k, 1] + time
        moments[k + 1, 2] = moments[k, 2] + time * time
        sums[k + 1, 0] = sums[k, 0] + observations[k]
        sums[k + 1, 1] = sums[k, 1] + observations[k] * time

    gains, held_out = np.empty(count, np.complex64), np.empty(count, np.complex64)
    leverages = np.empty(count, np.float32)
    best_error, best_half_window = 0.0, 0
    half_window, is_final = max(indices[-1] - indices[0], 1), False
    while True:
        low = high = 0
        error = degrees_of_freedom = 0.0
        for k in range(count):
            while indices[low] < indices[k] - half_window:
                low += 1
            while high < count and indices[high] <= indices[k] + half_window:
                high += 1
            weight = 1 / (moments[high, 0] - moments[low, 0])
            time_sum = moments[high, 1] - moments[low, 1]
            mean = (sums[high, 0] - sums[low, 0]) * weight
            distance = indices[k] - time_sum * weight
            # The constant is a prior on the slope, for windows with few observations.
            spread = moments[high, 2] - moments[low, 2] - time_sum**2 * weight + _MIN_HALF_WINDOW
            gain = mean + (sums[high, 1] - sums[low, 1] - mean * time_sum) * (distance / spread)
            leverage = min(weight + distance**2 / spread, 0.9)
            residual = (observations[k] - gain) * (1 / (1 - leverage))
            gains[k], held_out[k], leverages[k] = gain, observations[k] - residual, leverage
            error += residual.real**2 + residual.imag**2
            degrees_of_freedom += leverage
        if is_final:
            break
        error *= 1 + _COMPLEXITY_PENALTY * degrees_of_freedom / count
        if not best_half_window or error < best_error:
            best_error, best_half_window = error, half_window
        if half_window >= 2 * _MIN_HALF_WINDOW:
            half_window //= 2
        elif half_window == best_half_window:
            break
        else:
            half_window, is_final = best_half_window, True

    energy = 0.0
    for k in range(count):
        energy += float(gains[k].real ** 2 + gains[k].imag ** 2)
    min_power = _MIN_RELATIVE_GAIN**2 * energy / count + 1e-20
    for estimates in (gains, held_out):
        for k in range(count):
            power = estimates[k].real ** 2 + estimates[k].imag ** 2
            if power < min_power:
                estimates[k] = np.sqrt(min_power) * np.exp(1j * np.angle(estimates[k]))
    return gains, held_out, leverages
