"""The multi-layer perceptron."""

from itertools import pairwise

from torch import nn


def build_mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear maps through `widths`, with an activation between them and none at the end."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])
