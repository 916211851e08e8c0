"""Passing real-valued codewords through any `ChannelModel`, differentiably."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pcwt.channels.base import ChannelModel


def transmit_codewords(
    channel: ChannelModel,
    codewords: Tensor,
    rng: np.random.Generator,
    noise_variance: ArrayLike | None = None,
) -> tuple[Tensor, Tensor]:
    """Transmit `codewords` (B, n). Returns the received values (B, n) and variances (B, n / 2).

    `noise_variance`, a scalar or one N0 per row, overrides the channel's SNR.
    """
    values = codewords.float()
    symbols = torch.complex(values[:, 0::2], values[:, 1::2])
    received, variance = channel.apply(symbols, rng, noise_variance=noise_variance)
    return torch.stack([received.real, received.imag], dim=2).flatten(1).float(), variance
