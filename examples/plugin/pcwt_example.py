"""A pcwt plug-in with one network and one channel. docs/plugins.md shows how to use it."""

from dataclasses import dataclass

import numpy as np
from torch import nn

import pcwt
from pcwt.nn import Architecture, ReceiverNet, TransmitterNet, normalize_power


class PointNetTransmitter(TransmitterNet):
    def __init__(self, width, n):
        super().__init__()
        self.point_mlp = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, width))
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, n))

    def forward(self, points, n):
        """Points (batch, 2048, 3) to unit-power codewords (batch, n)."""
        return normalize_power(self.head(self.point_mlp(points).amax(dim=1)))


class MlpReceiver(ReceiverNet):
    def __init__(self, width, n):
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(n, width), nn.ReLU(), nn.Linear(width, 2048 * 3))

    def forward(self, values, variance, n, point_count=2048):
        """Received values (batch, n) to points (batch, 2048, 3)."""
        return self.mlp(values).float().view(len(values), -1, 3)


@dataclass(frozen=True)
class ExampleArchitecture(Architecture):
    """Its fields are the keys of a recipe's [model] table."""

    width: int = 64

    def build_networks(self):
        return PointNetTransmitter(self.width, self.n_max), MlpReceiver(self.width, self.n_max)


@dataclass(frozen=True)
class PhaseNoiseChannel(pcwt.ChannelModel):
    """Independent Gaussian phase errors, then AWGN. Its fields are the keys of --channel."""

    std_rad: float = 0.3

    def __post_init__(self):
        super().__post_init__()
        if not 0 <= self.std_rad <= 3:
            raise ValueError(f"std_rad must be from 0 to 3; got {self.std_rad}")

    def propagate(self, symbols, noise_variance, rng):
        """Return the equalized symbols (batch, n / 2) and the variance of their errors."""
        rotations = np.exp(1j * rng.normal(0, self.std_rad, symbols.shape))
        rotated = symbols * pcwt.convert_like(rotations, symbols)
        gain = float(np.exp(-(self.std_rad**2) / 2))
        variance = (noise_variance + 1 - gain**2) / gain**2
        return self.add_noise(rotated, noise_variance, rng) / gain, variance
