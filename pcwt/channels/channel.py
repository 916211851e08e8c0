"""AWGN, flat fading, MIMO and erasures."""

import hashlib
import math
import operator
from dataclasses import asdict, dataclass
from typing import Any, get_args

import numpy as np

from pcwt.channels.arrays import Array, convert_like
from pcwt.channels.base import ChannelModel
from pcwt.channels.equalization import equalize_lmmse
from pcwt.channels.fading import DEFAULT_RICIAN_K, Fading
from pcwt.errors import PcwtError
from pcwt.symbols import sample_complex_noise, snr_db_to_noise_variance

MAX_ANTENNAS = 64


@dataclass(frozen=True)
class Channel(ChannelModel):
    """y = H x + w, followed by the receiver's LMMSE equalizer. The default is AWGN.

    Every symbol leaves its antenna with unit energy and every entry of H has unit mean power,
    so a cloud costs the same energy on every channel, excluding pilots.
    """

    fading: Fading = "none"
    rician_k: float = DEFAULT_RICIAN_K
    """Line-of-sight power over scattered power, as a linear ratio. Used only by Rician fading."""
    block: int = 1
    """Channel uses that share one fade. A use carries one symbol from each transmit antenna."""
    antennas: tuple[int, int] = (1, 1)
    """Transmit and receive antennas."""
    pilots: int = 0
    """Pilots from each transmit antenna in each block. With 0 the receiver knows H exactly."""
    erasure: float = 0.0
    """The probability that a symbol is erased."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._convert_antennas()
        if not isinstance(self.fading, str) or self.fading not in get_args(Fading):
            raise PcwtError(f"fading must be none, rayleigh or rician; got {self.fading}")
        if not 0 <= self.rician_k < math.inf:
            raise PcwtError(f"rician_k must be finite and at least 0; got {self.rician_k}")
        if self.block < 1:
            raise PcwtError(f"block must be at least 1; got {self.block}")
        if not all(1 <= count <= MAX_ANTENNAS for count in self.antennas):
            raise PcwtError(f"antennas must each be 1 to {MAX_ANTENNAS}; got {self.antennas}")
        if self.pilots < 0:
            raise PcwtError(f"pilots must be at least 0; got {self.pilots}")
        if not 0 <= self.erasure <= 1:
            raise PcwtError(f"erasure must be a probability from 0 to 1; got {self.erasure}")
        if self.fading == "none" and (self.block > 1 or self.antennas != (1, 1) or self.pilots):
            raise PcwtError('block, antennas and pilots need fading="rayleigh" or "rician"')

    def _convert_antennas(self) -> None:
        try:
            transmit_count, receive_count = map(operator.index, self.antennas)
        except (TypeError, ValueError):
            raise PcwtError(
                "antennas must be a pair of integers (transmit, receive), such as (2, 2); "
                f"got {self.antennas!r}"
            ) from None
        object.__setattr__(self, "antennas", (transmit_count, receive_count))

    def count_pilot_symbols(self, symbol_count: int) -> int:
        transmit_count = self.antennas[0]
        return (
            math.ceil(symbol_count / (transmit_count * self.block)) * transmit_count * self.pilots
        )

    def describe(self) -> str:
        words = ["AWGN"]
        if self.fading != "none":
            words = [
                "Rayleigh fading"
                if self.fading == "rayleigh"
                else f"Rician fading (K = {self.rician_k:g})",
                "per symbol" if self.block == 1 else f"blocks of {self.block}",
                "estimated from pilots" if self.pilots else "known to the receiver",
            ]
        if self.antennas != (1, 1):
            words.insert(0, "{}x{} MIMO".format(*self.antennas))
        if self.erasure:
            words.append(f"{100 * self.erasure:g}% erasures")
        return ", ".join(words)

    def get_settings(self) -> dict[str, Any]:
        return asdict(self)

    def propagate(
        self, symbols: Array, noise_variance: np.ndarray, rng: np.random.Generator
    ) -> tuple[Array, np.ndarray]:
        return self._propagate_noisy(symbols, noise_variance, rng, np.zeros(symbols.shape))

    def _propagate_noisy(
        self,
        symbols: Array,
        noise_variance: np.ndarray,
        rng: np.random.Generator,
        earlier_variance: np.ndarray,
    ) -> tuple[Array, np.ndarray]:
        if self.fading == "none":
            received, variance = self.add_noise(symbols, noise_variance, rng), noise_variance
        else:
            power = np.where(np.isinf(earlier_variance), 0, 1 + earlier_variance)
            received, variance = self._apply_fading(symbols, power, noise_variance, rng)
        return received, np.where(rng.random(symbols.shape) < self.erasure, np.inf, variance)

    def sample_gains(
        self, block_count: int, rng: np.random.Generator, noise_variance: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """H (blocks, Nr, Nt), the receiver's estimate of it, and the error variance (blocks,).

        The antennas send their pilots in turn, with N0 `noise_variance` (blocks,) if given. The
        estimate is the conditional mean, given the fading's statistics and the line of sight.
        """
        shape = (block_count, *self.antennas[::-1])
        scattered_power = 1 / (1 + self.rician_k) if self.fading == "rician" else 1.0
        line_of_sight = math.sqrt(1 - scattered_power)
        gains = line_of_sight + math.sqrt(scattered_power) * sample_complex_noise(shape, rng)
        if not self.pilots:
            return gains, gains, np.zeros(block_count)
        if noise_variance is None:
            noise_variance = np.full(block_count, snr_db_to_noise_variance(self.snr_db))
        pilot_variance = noise_variance[:, None, None] / self.pilots
        observed = self.add_noise(gains, pilot_variance, rng)
        mmse_weight = scattered_power / (scattered_power + pilot_variance)
        estimates = line_of_sight + mmse_weight * (observed - line_of_sight)
        return gains, estimates, (mmse_weight * pilot_variance).ravel()

    def _apply_fading(
        self,
        symbols: Array,
        power: np.ndarray,
        noise_variance: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[Array, np.ndarray]:
        """Fade and equalize `symbols` (B, S), whose expected `power` (B, S) the receiver knows."""
        batch_size, symbol_count = symbols.shape
        transmit_count = self.antennas[0]
        use_count = math.ceil(symbol_count / transmit_count)
        block_count = math.ceil(use_count / self.block)
        sent = convert_like(np.zeros((batch_size, use_count * transmit_count), complex), symbols)
        sent[:, :symbol_count] = symbols
        power = np.pad(power, [(0, 0), (0, -symbol_count % transmit_count)])
        power = power.reshape(-1, transmit_count)

        block_draws = self.sample_gains(
            batch_size * block_count, rng, noise_variance.repeat(block_count)
        )
        first_blocks = block_count * np.arange(batch_size)[:, None]
        block_indices = (first_blocks + np.arange(use_count) // self.block).ravel()
        gains, estimates, error_variance = (array[block_indices] for array in block_draws)
        use_variance = noise_variance.repeat(use_count)
        faded = (convert_like(gains, sent) * sent.reshape(-1, 1, transmit_count)).sum(-1)
        received = self.add_noise(faded, use_variance[:, None], rng)

        equalized, variance = equalize_lmmse(
            received, estimates, power, use_variance + error_variance * power.sum(axis=1)
        )
        return (
            equalized.reshape(batch_size, -1)[:, :symbol_count],
            variance.reshape(batch_size, -1)[:, :symbol_count],
        )


def is_awgn(channel: ChannelModel) -> bool:
    """Whether `channel` adds only white Gaussian noise."""
    return channel == Channel(channel.snr_db)


def create_noise_generator(
    seed: int | None, symbols: np.ndarray, label: str = ""
) -> np.random.Generator:
    """A generator fixed by the seed, the symbols and a label; unpredictable if `seed` is None.

    Mixing in the symbols keeps a second pass with the same seed from repeating the first one's
    noise. The label distinguishes copies of the same symbols.
    """
    if seed is None:
        return np.random.default_rng()
    digest = hashlib.sha256(ascii((seed, label)).encode() + symbols.tobytes()).digest()
    return np.random.default_rng(int.from_bytes(digest))
