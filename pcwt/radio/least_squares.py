"""Ridge regression that chooses how many of its regressors to use."""

from functools import partial

import numpy as np

from pcwt.jit import jit_compile

_RIDGE = 1e-3  # relative to unit regressor power; suppresses the out-of-band response
_COMPLEXITY_PENALTY = 2.0  # the exponent of generalized cross-validation


@partial(jit_compile, fastmath=True)
def solve_nested(gram: np.ndarray, row_count: int) -> tuple[np.ndarray, float]:
    """The coefficients of the leading regressors that predict best, and their mean leverage.

    `gram` is the lower triangle of A^H A, where A has the regressors in order of importance, and
    then the target. Each regressor adds 1 / `row_count` of the noise, which matters in a short
    burst.
    """
    size, ridge = len(gram) - 1, _RIDGE * row_count
    # Row i of `inverse` combines regressors 0 to i into one that is orthonormal to those before.
    inverse = np.zeros((size, size), np.complex128)
    factor_row, projections = np.zeros(size, np.complex128), np.zeros(size, np.complex128)
    residual, degrees_of_freedom = float(gram[size, size].real), 0.0
    best_count, best_score, best_degrees_of_freedom = 0, 0.0, 0.0
    for i in range(min(size, row_count // 3 + 1)):
        pivot = gram[i, i].real + ridge
        for j in range(i):
            total = 0j
            for k in range(j + 1):
                total += gram[i, k] * inverse[j, k].conjugate()
            factor_row[j] = total
            pivot -= total.real**2 + total.imag**2
        scale = 1 / np.sqrt(max(pivot, ridge))
        inverse[i, i] = scale
        for j in range(i):
            for k in range(j + 1):
                inverse[i, k] -= scale * factor_row[j] * inverse[j, k]
        degrees_of_freedom += 1
        for k in range(i + 1):
            projections[i] += inverse[i, k] * gram[size, k].conjugate()
            degrees_of_freedom -= ridge * (inverse[i, k].real ** 2 + inverse[i, k].imag ** 2)
        residual -= projections[i].real ** 2 + projections[i].imag ** 2
        score = residual / (1 - degrees_of_freedom / row_count) ** _COMPLEXITY_PENALTY
        if not best_count or score < best_score:
            best_count, best_score, best_degrees_of_freedom = i + 1, score, degrees_of_freedom

    coefficients = np.zeros(size, np.complex64)
    for i in range(best_count):
        for k in range(i + 1):
            coefficients[k] += inverse[i, k].conjugate() * projections[i]
    return coefficients, best_degrees_of_freedom / row_count
