"""Random tensors from one seeded generator."""

import numpy as np
import torch
from torch import Tensor

# Keys that make these streams independent.
SHUFFLE_STREAM, BATCH_STREAM, VALIDATION_STREAM, TILE_STREAM, CHANNEL_STREAM = range(5)


class RandomStream:
    """A `torch.Generator` on `device`, seeded from `keys`. Equal `keys` give equal samples."""

    def __init__(self, device: torch.device, *keys: int) -> None:
        seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
        self.device, self.generator = device, torch.Generator(device).manual_seed(seed)

    def sample_unit_interval(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device)

    def sample_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * self.sample_unit_interval(*shape)

    def sample_bernoulli(self, probability: float | Tensor, *shape: int) -> Tensor:
        return self.sample_unit_interval(*shape) < probability

    def sample_normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def sample_integers(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, generator=self.generator, device=self.device)

    def sample_permutation(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator, device=self.device)

    def sample_orthogonal_matrices(self, count: int) -> Tensor:
        """Uniformly distributed rotations and reflections, (count, 3, 3)."""
        first, second = self.sample_normal(2, count, 3)
        normal = first.cross(second, dim=1)
        axes = torch.stack([first, normal, first.cross(normal, dim=1)], dim=1)
        axes = torch.nn.functional.normalize(axes, dim=2)
        return axes.where(self.sample_bernoulli(0.5, count, 1, 1), -axes)
