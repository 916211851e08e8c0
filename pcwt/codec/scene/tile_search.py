"""Optimization of a batch of tile codewords for the receiver's expected distortion."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pcwt.channels.base import ChannelModel
from pcwt.channels.channel import is_awgn
from pcwt.nn.models.base import ReceiverNet
from pcwt.nn.ops.channel import add_noise, normalize_power
from pcwt.nn.ops.channel_model import transmit_codewords
from pcwt.nn.ops.precision import autocast_bfloat16

# A scene has too many tiles for more than one channel sample a step. Momentum averages them, and
# each SNR gets two steps with antithetic noise. The positions are within the range of SNRs.
_SNR_POSITIONS = (0.4, 0.15, 0.6, 0.3)
_STEP_SIZE, _MOMENTUM = 0.03, 0.6


@dataclass(frozen=True)
class TileSearch:
    """Gradient descent on each tile's unit-power sphere, through `channel` or else AWGN."""

    snr_range_db: tuple[float, float]
    channel: ChannelModel | None

    @torch.enable_grad()
    def optimize_codewords(
        self, receiver: ReceiverNet, codewords: Tensor, n: Tensor, targets: Tensor, seed: int
    ) -> Tensor:
        """Improve `codewords` (B, n_max) of lengths `n` (B,) for the tiles `targets` (B, N, 3)."""
        rng, velocity = np.random.default_rng(seed), torch.zeros_like(codewords)
        radius, step_count = (n.unsqueeze(1) / 2).sqrt(), 2 * len(_SNR_POSITIONS)
        low_db, high_db = self.snr_range_db
        for step in range(step_count):
            noise_variance = 10 ** -((low_db + (high_db - low_db) * _SNR_POSITIONS[step // 2]) / 10)
            if step % 2 == 0:
                noise = torch.from_numpy(rng.standard_normal(codewords.shape, np.float32))
            noise = -noise.to(codewords.device)
            codewords = codewords.detach().requires_grad_()
            received = self._transmit(normalize_power(codewords, n), noise_variance, noise, rng)
            with autocast_bfloat16(codewords.device):
                distances, auxiliary_loss = receiver.losses(*received, n, targets)
            # As in training, the distance counts relative to its own size.
            loss = distances / (1 + 1000 * distances.detach()) + auxiliary_loss
            (gradient,) = torch.autograd.grad(loss.sum(), codewords)
            velocity = _MOMENTUM * velocity + functional.normalize(gradient, dim=1)
            step_size = _STEP_SIZE * (1 - step / step_count / 2)
            codewords = normalize_power(codewords.detach() - step_size * radius * velocity, n)
        return codewords

    def _transmit(
        self, codewords: Tensor, noise_variance: float, noise: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """The received values and their variances. Only AWGN uses the standard normal `noise`."""
        if self.channel is None or is_awgn(self.channel):
            variance = torch.full_like(codewords[:, ::2], noise_variance)
            return add_noise(codewords, variance, noise), variance
        variances = np.full(len(codewords), noise_variance)
        return transmit_codewords(self.channel, codewords, rng, variances)
