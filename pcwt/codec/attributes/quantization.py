"""The digital base layer: coarse values of the large coefficients, whose residuals are analog."""

import numpy as np

from pcwt.codec.attributes.allocation import Allocation, Terms

_ROUNDING_OFFSET = 0.4  # Below 0.5, more indices are zero, which saves more bits than it costs.


def quantize_terms(
    coefficients: np.ndarray, terms: Terms, units: np.ndarray, allocation: Allocation, count: int
) -> np.ndarray:
    """The indices of `coefficients`. `units` are the cutoff in each one's own scale.

    A constant term is predicted from the previous box's. `count` is the number of channels.
    """
    steps = allocation.step * units
    indices = np.sign(coefficients) * np.floor(np.abs(coefficients) / steps + _ROUNDING_OFFSET)
    indices = indices.astype(int) * allocation.select_digital(terms.levels)
    predictions = [0.0] * count
    for series, term in enumerate(np.flatnonzero(terms.is_constant)):
        indices[term] = round((coefficients[term] - predictions[series % count]) / steps[term])
        predictions[series % count] += indices[term] * steps[term]
    return indices


def dequantize_terms(
    indices: np.ndarray, terms: Terms, units: np.ndarray, allocation: Allocation, count: int
) -> np.ndarray:
    coefficients, is_constant = indices * allocation.step * units, terms.is_constant
    coefficients[is_constant] = coefficients[is_constant].reshape(-1, count).cumsum(axis=0).ravel()
    return coefficients
