"""Selection of the smallest n whose expected distortion meets a target."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

from pcwt.codec.config import EncoderConfig
from pcwt.codec.forecast import Forecast
from pcwt.errors import PcwtError

_TILED_N_TOLERANCE = 1.04  # A scene's error is too noisy for a closer ratio of n to matter.
_TYPICAL_ERROR_EXPONENT, _MAX_ERROR_EXPONENT = 0.5, 1.5  # Of the RMS error's fall with n.
_MIN_GROWTH, _MAX_GROWTH = 1.15, 8.0
_MIN_INTERVAL_FRACTION = 0.2


def find_smallest_n(
    object_n: Sequence[int],
    tiled_n: range,
    forecast_at: Callable[[int], Forecast],
    config: EncoderConfig,
) -> int:
    """Bisect the ascending `object_n`, or search `tiled_n` if the largest misses the target.

    Either may be empty. `forecast_at` should cache its results.
    """

    def compute_excess(n: int) -> float:
        """The logarithm of the error at `n` over the target's, so at most 0 if that is met."""
        if config.target_error is not None:
            return math.log(max(forecast_at(n).rms_error, 1e-300) / config.target_error)
        assert config.target_psnr is not None
        return (config.target_psnr - forecast_at(n).d1_db) * math.log(10) / 20

    if object_n and compute_excess(object_n[-1]) <= 0:
        return object_n[bisect_left(object_n, True, key=lambda n: compute_excess(n) <= 0)]
    n = _search_tiled_n(tiled_n, compute_excess) if tiled_n else object_n[-1]
    if compute_excess(n) <= 0:
        return n
    forecast = forecast_at(n)
    if config.target_error is not None:
        target, reached = f"an RMS error of {config.target_error:g}", f"{forecast.rms_error:.3g}"
    else:
        target, reached = f"a D1 of {config.target_psnr:g} dB", f"{forecast.d1_db:.1f} dB"
    raise PcwtError(
        f"no n reaches {target} at an SNR of {config.forecast_snr_db:g} dB, up to "
        f"n={(tiled_n or object_n)[-1]}; n={n} gives {reached}"
    )


def _search_tiled_n(n_values: range, compute_excess: Callable[[int], float]) -> int:
    """The smallest n that meets the target, or else the last that was tried.

    An encoding's cost grows with n, and its error is close to a power of n. So this extrapolates
    upward and then interpolates, both on logarithmic axes.
    """

    def round_n(value: float) -> int:
        return min(2 * math.ceil(value / 2), n_values[-1])

    low = high = n_values[0]
    while (excess := compute_excess(high)) > 0:
        if excess > _MAX_ERROR_EXPONENT * math.log(n_values[-1] / high):
            return high
        growth = min(max(math.exp(excess / _TYPICAL_ERROR_EXPONENT), _MIN_GROWTH), _MAX_GROWTH)
        low, high = high, round_n(high * growth)
    while high > _TILED_N_TOLERANCE * low:
        fraction = compute_excess(low) / (compute_excess(low) - compute_excess(high))
        fraction = min(max(fraction, _MIN_INTERVAL_FRACTION), 1 - _MIN_INTERVAL_FRACTION)
        middle = round_n(low * (high / low) ** fraction)
        low, high = (middle, high) if compute_excess(middle) > 0 else (low, middle)
    return high
