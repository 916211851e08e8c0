"""The interface of a simulated channel, for NumPy arrays and differentiable torch tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcwt.arguments import require_integer, require_real
from pcwt.channels.arrays import Array, convert_like, get_array_module
from pcwt.errors import PcwtError
from pcwt.symbols import sample_complex_noise, snr_db_to_noise_variance

_CONVERTERS: dict[Any, Callable[[Any, str], Any]] = {
    float: require_real,
    "float": require_real,
    int: require_integer,
    "int": require_integer,
}


@dataclass(frozen=True)
class ChannelModel(ABC):
    """A channel together with the receiver's equalizer.

    A subclass is a frozen dataclass whose fields are its parameters, and implements `propagate`.
    """

    snr_db: float
    """Mean Es/N0 of one unit-power symbol at one receive antenna."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if convert := _CONVERTERS.get(field.type):
                object.__setattr__(self, field.name, convert(getattr(self, field.name), field.name))
        snr_db_to_noise_variance(self.snr_db)

    @abstractmethod
    def propagate(
        self, symbols: Array, noise_variance: np.ndarray, rng: np.random.Generator
    ) -> tuple[Array, ArrayLike]:
        """Return the equalized `symbols` (B, S) and the complex variance of their errors.

        `symbols` is an array or a tensor, and each row is an independent transmission.
        `noise_variance` (B, 1) is each row's N0; use it instead of `snr_db`. All randomness comes
        from `rng`. The returned variance is a NumPy array or a scalar that broadcasts to (B, S),
        and infinity marks an erased symbol.
        """

    @staticmethod
    def add_noise(symbols: Array, noise_variance: ArrayLike, rng: np.random.Generator) -> Array:
        """`symbols` plus circular Gaussian noise of the given complex variance."""
        noise = np.sqrt(noise_variance) * sample_complex_noise(tuple(symbols.shape), rng)
        return symbols + convert_like(noise, symbols)

    def apply(
        self,
        symbols: Array,
        rng: np.random.Generator,
        earlier_variance: np.ndarray | None = None,
        *,
        noise_variance: ArrayLike | None = None,
    ) -> tuple[Array, Array]:
        """Transmit unit-power complex `symbols`, (S,) or (B, S), as an array or a tensor.

        Returns the equalized symbols and their complex noise variances, in the same shape and
        library. An erased symbol is 0, with infinite variance. `earlier_variance` is that of a
        channel which the symbols have already crossed, and is included in the result.
        `noise_variance`, a scalar or one N0 per row, overrides `snr_db`.
        """
        module = get_array_module(symbols)
        is_complex = np.iscomplexobj(symbols) if module is np else symbols.is_complex()
        if not is_complex or symbols.ndim not in (1, 2):
            raise PcwtError(
                "symbols must be complex, of shape (symbols,) or (batch, symbols); "
                f"got {symbols.dtype} of shape {tuple(symbols.shape)}"
            )
        rows = symbols[None] if symbols.ndim == 1 else symbols
        if noise_variance is None:
            noise_variance = snr_db_to_noise_variance(self.snr_db)
        row_variance = np.broadcast_to(np.reshape(noise_variance, (-1, 1)), (len(rows), 1))
        earlier = np.zeros(rows.shape) + (0 if earlier_variance is None else earlier_variance)

        received, variance = self._propagate_noisy(rows, row_variance, rng, earlier)
        variance = self._validate_variance(variance, rows, received) + earlier
        received = module.where(convert_like(np.isinf(variance), rows), 0, received)
        if not module.isfinite(received).all():
            raise PcwtError(f"the channel {self.describe()} returned non-finite symbols")
        if module is np:
            received = received.astype(np.complex64)
        return received.reshape(symbols.shape), convert_like(variance, rows).reshape(symbols.shape)

    def count_pilot_symbols(self, symbol_count: int) -> int:
        """The pilots sent with `symbol_count` symbols; each costs one symbol's energy."""
        return 0

    def describe(self) -> str:
        """The channel in a few words, without its SNR."""
        parameters = [f"{key}={value}" for key, value in asdict(self).items() if key != "snr_db"]
        return ", ".join([type(self).__name__, *parameters])

    def get_settings(self) -> dict[str, Any]:
        """JSON values that identify the channel in results and in the score cache."""
        return {"type": f"{type(self).__module__}.{type(self).__qualname__}", **asdict(self)}

    def _propagate_noisy(
        self,
        symbols: Array,
        noise_variance: np.ndarray,
        rng: np.random.Generator,
        earlier_variance: np.ndarray,
    ) -> tuple[Array, ArrayLike]:
        """`propagate`, for an equalizer that depends on the noise that `symbols` already carry."""
        return self.propagate(symbols, noise_variance, rng)

    def _validate_variance(self, variance: ArrayLike, sent: Array, received: Array) -> np.ndarray:
        """Check what `propagate` returned, and broadcast its variance to the symbols' shape."""
        name = f"{type(self).__name__}.propagate"
        if get_array_module(received) is not get_array_module(sent) or received.shape != sent.shape:
            raise PcwtError(f"{name} must return symbols of the type and shape that it was given")
        try:
            variance = np.broadcast_to(np.asarray(variance, np.float64), sent.shape)
        except (ValueError, TypeError, RuntimeError):
            raise PcwtError(
                f"{name} must return a NumPy variance that broadcasts to {tuple(sent.shape)}"
            ) from None
        if not (variance >= 0).all():
            raise PcwtError(f"{name} returned a variance that is negative or NaN")
        return variance


ChannelFactory = Callable[[float], ChannelModel]
"""Creates a channel at an SNR in dB."""
