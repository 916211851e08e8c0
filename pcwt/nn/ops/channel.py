"""The power constraint and a differentiable AWGN channel.

A codeword is `(batch, n)` real values. Values 2k and 2k + 1 are the two parts of symbol k.
"""

import torch
from torch import Tensor


def normalize_power(values: Tensor, n: Tensor | None = None) -> Tensor:
    """Eq. 2, scaled so that each cloud's symbols have mean |s|^2 = 1.

    With `n` (B,), each cloud keeps its first n values and is padded with zeros.
    """
    values = values.float()
    if n is None:
        n = torch.full((len(values),), values.shape[1], device=values.device)
    masked = values * (torch.arange(values.shape[1], device=values.device) < n.unsqueeze(1))
    return torch.nn.functional.normalize(masked, dim=1) * (n.unsqueeze(1) / 2).sqrt()


def add_noise(values: Tensor, variance: Tensor, noise: Tensor | None = None) -> Tensor:
    """Eq. 3. `variance` (B, n / 2) is each symbol's complex noise variance; inf is erased.

    An erased symbol is received as zero. `noise` (B, n) is standard normal; sampled by default.
    """
    value_variance = variance.repeat_interleave(2, dim=1) / 2
    is_erased = value_variance.isinf()
    noise = torch.randn_like(values) if noise is None else noise
    return (values + noise * value_variance.masked_fill(is_erased, 0).sqrt()).masked_fill(
        is_erased, 0
    )
