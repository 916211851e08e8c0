"""Complex symbols in memory: `SymbolFile`, the model identifier, power and SNR."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcwt.arguments import require_integer, require_real
from pcwt.errors import PcwtError
from pcwt.geometry.normalization import NormalizationTransform

SNR_LIMIT_DB = 300.0
"""Beyond this, noise overflows or vanishes in single precision."""

_MIN_RECEIVED_POWER = 0.1
_MAX_POWER_RATIO = 10.0  # received over expected; allows an SNR that is overstated by 10 dB
_FALSE_REJECTION_RATE = 1e-8


@dataclass(frozen=True)
class ModelId:
    """Identifies the model that encoded a frame."""

    name: str | None
    """None when the symbols were demodulated from a burst."""
    hash: str
    """The hex SHA-256 of the weight file, or at least its first 8 digits."""


@dataclass(frozen=True, eq=False)
class SymbolFile:
    """One cloud's frame of symbols, and the receiver's side information."""

    symbols: np.ndarray
    """Complex (n / 2,)."""
    model: ModelId | None = None
    placement: NormalizationTransform | None = None
    noise_variance: np.ndarray | None = None
    """Complex noise variance (n / 2,), infinite where erased. None before any channel."""

    def describe(self) -> dict[str, Any]:
        """A summary for strict JSON. `snr_db` is from the mean variance of unerased symbols."""
        erased_count, snr_db = 0, None
        variance = validate_noise_variance(self.noise_variance, len(self.symbols))
        if variance is not None:
            finite_variance = variance[np.isfinite(variance)]
            erased_count = len(self.symbols) - len(finite_variance)
            snr_db = 10 * math.log10(1 / finite_variance.mean()) if finite_variance.any() else None
        return {
            "kind": "symbols",
            "n": 2 * len(self.symbols),
            "symbols": len(self.symbols),
            "power": compute_mean_power(self.symbols),
            "model": self.model and self.model.name,
            "model_hash": self.model and self.model.hash,
            "placement": self.placement and asdict(self.placement),
            "snr_db": snr_db,
            "lost_symbols": erased_count,
        }


def check_n(n: int) -> None:
    """Reject a count of real values that does not pair into complex symbols."""
    if require_integer(n, "n") < 2 or n % 2:
        raise PcwtError(f"n must be even and positive, as two values make one symbol; got {n}")


def validate_symbols(array: np.ndarray, path: Path | str) -> np.ndarray:
    """The array as complex64, if it is one-dimensional, complex and finite."""
    if array.dtype.kind != "c":
        dtype_name = f"real-valued {array.dtype}" if array.dtype.kind in "fiu" else array.dtype
        raise PcwtError(f"{path}: symbols must be complex, and this array is {dtype_name}")
    if array.ndim != 1:
        raise PcwtError(f"{path}: symbols must be one-dimensional, not of shape {array.shape}")
    if len(array) == 0:
        raise PcwtError(f"{path}: the array is empty")
    with np.errstate(over="ignore"):
        symbols = np.array(array, dtype=np.complex64)
    if not np.isfinite(symbols).all():
        raise PcwtError(f"{path}: some symbols are not finite (NaN or infinite)")
    return symbols


def real_to_complex(values: np.ndarray) -> np.ndarray:
    """Pair reals (..., n) into complex64 (..., n / 2): symbol k is value 2k + j value 2k+1."""
    check_n(values.shape[-1])
    return np.array(values, dtype=np.float32, order="C").view(np.complex64)


def complex_to_real(symbols: np.ndarray) -> np.ndarray:
    """Split symbols (..., n / 2) into float32 (..., n); the inverse of `real_to_complex`."""
    return np.array(symbols, dtype=np.complex64, order="C").view(np.float32)


def compute_mean_power(symbols: np.ndarray) -> float:
    """The mean of |s|^2."""
    return float(np.mean(np.square(np.abs(symbols), dtype=np.float64)))


def check_unit_power(symbols: np.ndarray) -> None:
    """Reject clean symbols whose mean power is not 1 within 1%: any SNR would be wrong."""
    power = compute_mean_power(symbols)
    if not abs(power - 1) <= 0.01:
        raise PcwtError(
            f"the symbols have mean power {power:.4g}, but SNR is set against unit power. "
            "Divide them by np.sqrt(np.mean(abs(symbols) ** 2))"
        )


def check_received_power(symbols: np.ndarray, variance: np.ndarray) -> None:
    """Reject symbols (S,) whose scale contradicts unit signal power plus noise of `variance`.

    The bounds widen with erasures, because the remaining symbols can hold any fraction of the
    codeword's energy.
    """
    is_received = np.isfinite(variance)
    received_count = int(is_received.sum())
    if not received_count:
        raise PcwtError("every symbol was erased, so there is nothing to decode")
    power = np.abs(symbols[is_received].astype(np.complex128)) ** 2
    # The mean power of k Gaussian symbols is below t with a probability of the order of t^k.
    minimum = min(
        _MIN_RECEIVED_POWER * received_count / len(symbols),
        _FALSE_REJECTION_RATE ** (1 / received_count),
    )
    relative_energy = (power / (1 + variance[is_received])).sum()
    if power.mean() < minimum or relative_energy > _MAX_POWER_RATIO * len(symbols):
        raise PcwtError(
            f"the symbols have mean power {power.mean():.3g}, which is not unit signal power plus "
            "noise; divide them by the channel's gain, or specify the true SNR"
        )


def validate_noise_variance(variance: ArrayLike | None, symbol_count: int) -> np.ndarray | None:
    """Convert a scalar, or one value per symbol, to float64 (symbol_count,). None passes through.

    Each value must be non-negative. Infinity marks an erased symbol.
    """
    if variance is None:
        return None
    try:
        values = np.asarray(variance)
    except (TypeError, ValueError, RuntimeError) as error:
        raise PcwtError(f"noise_variance is not convertible to an array: {error}") from None
    if values.dtype.kind not in "fiu":
        raise PcwtError(f"noise_variance must hold real numbers; got dtype {values.dtype}")
    if values.shape not in ((), (symbol_count,)):
        raise PcwtError(
            f"noise_variance must be a scalar or have shape ({symbol_count},), one value per "
            f"symbol; got shape {values.shape}"
        )
    values = np.full(symbol_count, values, dtype=np.float64)
    if not (is_valid := values >= 0).all():
        raise PcwtError(
            "noise_variance must be non-negative, or infinite for an erased symbol; "
            f"got {values[~is_valid][0]:g}"
        )
    return values


def validate_snr_db(snr_db: float) -> float:
    """Convert `snr_db` to `float`, rejecting a magnitude above `SNR_LIMIT_DB`."""
    snr_db = require_real(snr_db, "snr_db")
    if not abs(snr_db) <= SNR_LIMIT_DB:
        raise PcwtError(
            f"the SNR must be a number from {-SNR_LIMIT_DB:g} to {SNR_LIMIT_DB:g} dB; got {snr_db}"
        )
    return snr_db


def snr_db_to_noise_variance(snr_db: float) -> float:
    """The complex noise variance 10^(-SNR / 10), for Es/N0 against unit symbol power."""
    return float(10 ** (-validate_snr_db(snr_db) / 10))


def sample_complex_noise(shape: int | tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Circular Gaussian samples of unit variance."""
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)
