"""Pooling over each group of neighboring points."""

from torch import Tensor
from torch.nn import functional


def max_pool_groups(features: Tensor) -> Tensor:
    """The maximum over K of (B, G, K, C), through the pooling kernel, which is the fastest."""
    channels_last = features.permute(0, 3, 1, 2)
    return functional.max_pool2d(channels_last, (1, features.shape[2])).squeeze(3).transpose(1, 2)
