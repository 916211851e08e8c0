"""Locate dropouts and interference in an equalized burst."""

from math import sqrt

import numpy as np

from pcwt.jit import jit_compile

DAMAGE_Z_SCORE = 3.5
"""A payload whose energy deviates by more standard deviations is taken as damaged."""

MIN_DROPOUT_VARIANCE = 0.02  # the adjacent symbols' pulses leak into a dropout
EDGE_SYMBOL_COUNT = 2
DROPOUT_EDGE_VARIANCE = 0.1  # the pulses of those symbols are truncated
MIN_GAIN_ERROR = 0.005  # covers the 1% tolerance on the transmitted power

_CLEAN, _DROPOUT, _STATE_COUNT = 0, 1, 8  # the other states are levels of interference
_ONSET_COST = 11.0  # nats; a run must be this much more likely damaged than clean
_DURATION_COST = 0.2  # nats a symbol; absorbs the error of the noise estimate at low SNR
_MIN_CLEAN_VARIANCE = 1e-3  # weaker errors are distortion, which is not stationary
_MIN_INTERFERENCE_RATIO, _MAX_INTERFERENCE_POWER = 4.0, 300.0


def compute_energy_z_score(
    power: float, symbol_count: int, noise_variance: float, gain_error_variance: float
) -> float:
    """How far the mean `power` of unit-power symbols plus noise is from its expectation.

    The energy is noncentral chi-squared, so its square root is close to normal.
    """
    noise = noise_variance
    amplitude_variance = noise * (2 + noise) / (4 * (1 + noise) * symbol_count)
    expected_amplitude = sqrt(1 + noise - amplitude_variance)
    return (sqrt(power) - expected_amplitude) / sqrt(amplitude_variance + gain_error_variance)


@jit_compile
def estimate_symbol_variances(
    symbols: np.ndarray, reference: np.ndarray, noise_variance: float
) -> np.ndarray:
    """Each symbol's noise variance: `noise_variance`, more under interference, inf in a dropout.

    This is the Viterbi path of a hidden Markov model. A symbol whose `reference` is 0 is unknown,
    and is modeled as Gaussian with unit power.
    """
    levels = np.empty(_STATE_COUNT)
    levels[_CLEAN] = max(noise_variance, _MIN_CLEAN_VARIANCE)
    levels[_DROPOUT] = max(noise_variance, MIN_DROPOUT_VARIANCE)
    lowest = _MIN_INTERFERENCE_RATIO * levels[_CLEAN]
    ratio = max(_MAX_INTERFERENCE_POWER / lowest, 32.0) ** (1 / (_STATE_COUNT - 3))
    for state in range(2, _STATE_COUNT):
        levels[state] = lowest * ratio ** (state - 2)
    # Row 0 is for known symbols. Row 1 is for unknown ones, whose own power adds to the level.
    precisions, fixed_costs = np.empty((2, _STATE_COUNT)), np.empty((2, _STATE_COUNT))
    for row in range(2):
        for state in range(_STATE_COUNT):
            variance = levels[state] + (row if state != _DROPOUT else 0)
            precisions[row, state] = 1 / variance
            fixed_costs[row, state] = np.log(variance) + (_DURATION_COST if state != _CLEAN else 0)

    costs = np.full(_STATE_COUNT, np.inf)
    costs[_CLEAN] = 0
    predecessors = np.empty((len(symbols), _STATE_COUNT), np.uint8)
    best = _CLEAN
    for index in range(len(symbols)):
        symbol, row = symbols[index], int(reference[index] == 0)
        error = symbol - reference[index]
        power, error_power = symbol.real**2 + symbol.imag**2, error.real**2 + error.imag**2
        previous_best, previous_cost = best, costs[best]
        best = _CLEAN
        for state in range(_STATE_COUNT):
            switch_cost = previous_cost + (_ONSET_COST if state != _CLEAN else 0.0)
            predecessors[index, state] = previous_best if switch_cost < costs[state] else state
            residual = power if state == _DROPOUT else error_power
            costs[state] = min(costs[state], switch_cost) + (
                fixed_costs[row, state] + residual * precisions[row, state]
            )
            if costs[state] < costs[best]:
                best = state

    variances = np.full(len(symbols), noise_variance)
    for index in range(len(symbols) - 1, -1, -1):
        if best != _CLEAN:
            is_dropout = best == _DROPOUT
            edge_variance = noise_variance + DROPOUT_EDGE_VARIANCE if is_dropout else levels[best]
            first = max(index - EDGE_SYMBOL_COUNT, 0)
            for neighbor in range(first, min(index + EDGE_SYMBOL_COUNT + 1, len(symbols))):
                variances[neighbor] = max(variances[neighbor], edge_variance)
            if is_dropout:
                variances[index] = np.inf
        best = predecessors[index, best]
    return variances
