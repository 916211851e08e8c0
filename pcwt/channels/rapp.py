"""A saturating power amplifier in Rapp's model, followed by AWGN."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcwt.channels.arrays import Array, get_array_module
from pcwt.channels.base import ChannelModel
from pcwt.errors import PcwtError

_QUADRATURE_NODE_COUNT = 4096
_MIN_POWER = 1e-30  # Keeps the logarithm and its gradient finite for a zero symbol.


@dataclass(frozen=True)
class RappChannel(ChannelModel):
    """y = x / (1 + (|x| / A)^2p)^(1 / 2p) + w, with A^2 = 10^(`backoff_db` / 10).

    The SNR refers to the unit input power, so compression also reduces the received power. The
    receiver divides by the Bussgang gain of Gaussian symbols and counts their distortion as noise.
    """

    backoff_db: float = 0.0
    """Input back-off: the saturation power over the mean input power."""
    smoothness: float = 2.0
    """Rapp's p. Large values approach a hard limiter."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not -20 <= self.backoff_db <= 60:
            raise PcwtError(f"backoff_db must be from -20 to 60; got {self.backoff_db}")
        if not 0.5 <= self.smoothness <= 100:
            raise PcwtError(f"smoothness must be from 0.5 to 100; got {self.smoothness}")

    def amplify(self, symbols: Array) -> Array:
        """The amplifier's output. The gain is computed in the log domain, to avoid overflow."""
        module = get_array_module(symbols)
        power = (symbols.real**2 + symbols.imag**2) / 10 ** (self.backoff_db / 10)
        exponent = self.smoothness * module.log(power + _MIN_POWER)
        log_compression = module.logaddexp(exponent, module.zeros_like(exponent))
        return symbols * module.exp(-log_compression / (2 * self.smoothness))

    def propagate(
        self, symbols: Array, noise_variance: np.ndarray, rng: np.random.Generator
    ) -> tuple[Array, np.ndarray]:
        gain, distortion_power = self._bussgang_decomposition
        received = self.add_noise(self.amplify(symbols), noise_variance, rng)
        return received / gain, (noise_variance + distortion_power) / gain**2

    def describe(self) -> str:
        return f"Rapp amplifier, {self.backoff_db:g} dB back-off, smoothness {self.smoothness:g}"

    @cached_property
    def _bussgang_decomposition(self) -> tuple[float, float]:
        """The linear gain and the uncorrelated distortion power, over Rayleigh quantiles."""
        quantiles = (np.arange(_QUADRATURE_NODE_COUNT) + 0.5) / _QUADRATURE_NODE_COUNT
        inputs = np.sqrt(-np.log1p(-quantiles))
        outputs = self.amplify(inputs)
        gain = outputs @ inputs / (inputs @ inputs)
        return float(gain), float(np.mean((outputs - gain * inputs) ** 2))
