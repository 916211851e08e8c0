"""The default division of a transmission between geometry and attributes."""

import numpy as np

_FRACTIONS_BY_CHANNEL_COUNT = {1: 0.3, 3: 0.55}
_RAMP_SYMBOL_COUNT, _RAMP_DEPTH, _RAMP_EXPONENT = 513, 0.75, 0.75
_MIN_SYMBOL_COUNT = 56  # Enough for a mean value, with the layout protected for 0 dB.


def compute_default_fraction(values: np.ndarray, symbol_count: int) -> float:
    """The fraction of the symbols for `values` (N, 3) or (N, 1), side information included."""
    # A short transmission leaves more to the geometry, which loses most from each symbol there.
    ramp = 1 - _RAMP_DEPTH * (_RAMP_SYMBOL_COUNT / symbol_count) ** _RAMP_EXPONENT
    return max(
        _FRACTIONS_BY_CHANNEL_COUNT[values.shape[1]] * ramp, _MIN_SYMBOL_COUNT / symbol_count
    )
