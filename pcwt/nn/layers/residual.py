"""Residual blocks."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def standardize_features(x: Tensor) -> Tensor:
    """Layer normalization over the last dimension, without learned parameters."""
    return functional.layer_norm(x, x.shape[-1:])


class FilmMlp(nn.Module):
    """Residual gated MLP blocks on (B, width), scaled and shifted by a condition (FiLM)."""

    def __init__(self, width: int, depth: int, condition_width: int) -> None:
        super().__init__()
        self.film_layers = nn.ModuleList(
            nn.Linear(condition_width, 2 * width) for _ in range(depth)
        )
        self.up_projections = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(depth))
        self.down_projections = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        for parameter in self.film_layers.parameters():
            parameter.data *= 0.1

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        for film, up_projection, down_projection in zip(
            self.film_layers, self.up_projections, self.down_projections, strict=True
        ):
            scale, shift = film(condition).chunk(2, dim=1)
            modulated = standardize_features(x) * (1 + scale) + shift
            gate, value = up_projection(modulated).chunk(2, dim=1)
            x = x + down_projection(functional.silu(gate) * value)
        return x


class ResidualConv3d(nn.Module):
    """A residual 3x3x3 convolution of the first `channel_count` channels of (B, S, S, S, width)."""

    def __init__(self, width: int, channel_count: int) -> None:
        super().__init__()
        fan_in = 27 * channel_count
        # A channels-last matrix suits both the convolution and SOAP.
        self.kernel = nn.Parameter(torch.randn(channel_count, fan_in) / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(channel_count))
        self.output_projection = nn.Linear(channel_count, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        channel_count = len(self.kernel)
        kernel = self.kernel.view(channel_count, 3, 3, 3, channel_count).movedim(4, 1)
        inputs = x[..., :channel_count].contiguous().movedim(4, 1)
        outputs = functional.conv3d(inputs, kernel, self.bias, padding=1).movedim(1, 4)
        return x + self.output_projection(functional.gelu(outputs))
