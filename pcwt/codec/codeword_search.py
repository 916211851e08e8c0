"""Optimization of a codeword for the receiver's expected distortion under noise."""

import numpy as np
import torch
from torch import Tensor

from pcwt.channels.base import ChannelModel
from pcwt.channels.channel import is_awgn
from pcwt.nn.models.base import ReceiverNet
from pcwt.nn.ops.channel import add_noise, normalize_power
from pcwt.nn.ops.channel_model import transmit_codewords
from pcwt.nn.ops.precision import autocast_bfloat16

_STEP_COUNT = 15
_NOISE_PAIR_COUNT = 3
_MOMENTUM = 0.6
_LOW_SNR_BIAS = 1.5  # At low SNR, an optimized codeword can be worse than the initial one.


@torch.enable_grad()
def optimize_codeword(
    receiver: ReceiverNet,
    codeword: Tensor,
    target: Tensor,
    snr_range_db: tuple[float, float],
    channel: ChannelModel | None = None,
) -> Tensor:
    """A codeword (n,) with a lower mean distortion of `target` (N, 3) over `snr_range_db`.

    This is gradient descent on the unit-power sphere, through `channel` or else AWGN. Each step
    samples pairs of channel outputs at SNRs stratified over the range.
    """
    n, device = len(codeword), codeword.device
    generator = torch.Generator().manual_seed(0)
    targets = target.expand(2 * _NOISE_PAIR_COUNT, -1, -1).contiguous()
    min_snr_db, max_snr_db = snr_range_db
    step_size = min(max(0.006 * n**0.5, 0.035), 0.12)
    learning_rate = step_size * n**0.5 * (1 - _MOMENTUM)
    velocity, squared_gradient_sum = torch.zeros_like(codeword), 1e-30
    codeword = codeword.unsqueeze(0)
    with autocast_bfloat16(device):
        for step in range(_STEP_COUNT):
            quantiles = (torch.arange(_NOISE_PAIR_COUNT) + step * 0.618 % 1) / _NOISE_PAIR_COUNT
            snr_db = min_snr_db + (max_snr_db - min_snr_db) * quantiles**_LOW_SNR_BIAS
            codeword = codeword.detach().requires_grad_()
            received, variance = sample_channel_outputs(
                normalize_power(codeword)[0], 10 ** (-snr_db / 10), generator, channel
            )
            distances, auxiliary_loss = receiver.losses(received, variance, n, targets)
            (gradient,) = torch.autograd.grad((distances + auxiliary_loss).sum(), codeword)
            # Scaling by the running RMS norm preserves the weight of a rare large gradient.
            squared_gradient_sum += gradient.square().sum().item()
            velocity = _MOMENTUM * velocity + gradient / (squared_gradient_sum / (step + 1)) ** 0.5
            decay = 1 - step / _STEP_COUNT
            codeword = normalize_power(codeword.detach() - learning_rate * decay * velocity)
    return codeword[0]


def sample_channel_outputs(
    codeword: Tensor,
    noise_variance: Tensor,
    generator: torch.Generator,
    channel: ChannelModel | None = None,
) -> tuple[Tensor, Tensor]:
    """Transmit `codeword` (n,) twice at each N0 of `noise_variance` (K,), a CPU tensor.

    Returns the received values (2K, n) and their variances (2K, n / 2). Over AWGN the two noise
    samples are antithetic, which reduces the variance of means and gradients.
    """
    n, pair_count = len(codeword), len(noise_variance)
    noise_variance = noise_variance.repeat(2)
    if channel is None or is_awgn(channel):
        noise = torch.randn(pair_count, n, generator=generator).to(codeword.device)
        variance = noise_variance.unsqueeze(1).expand(-1, n // 2).to(codeword.device)
        return add_noise(codeword[None], variance, torch.cat([noise, -noise])), variance
    rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
    codewords = codeword.expand(2 * pair_count, -1)
    return transmit_codewords(channel, codewords, rng, noise_variance.numpy())
