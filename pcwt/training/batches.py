"""The batch of each training step: clouds, codeword lengths and channel realizations."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pcwt.nn.models.base import Architecture
from pcwt.process_group import ProcessGroup
from pcwt.training.data import TrainingData
from pcwt.training.random_stream import BATCH_STREAM, RandomStream
from pcwt.training.recipe import TrainingConfig

# On a GPU, sampling is bound by kernel launches, so several steps are sampled together.
_CUDA_SAMPLING_BATCH_SIZE = 8192


class Batch(NamedTuple):
    clouds: Tensor
    """(B, points, 3)."""
    n: Tensor
    """Each cloud's codeword length, (B,)."""
    variance: Tensor
    """Each symbol's noise variance, (B, n_max / 2)."""
    noise: Tensor
    """Standard normal, (B, n_max)."""

    def split(self, size: int) -> list["Batch"]:
        """Return consecutive batches of at most `size` clouds."""
        return [Batch(*part) for part in zip(*(tensor.split(size) for tensor in self), strict=True)]


class BatchSource:
    """This process's part of each step's batch. It depends only on the seed, step and rank."""

    def __init__(
        self,
        data: TrainingData,
        architecture: Architecture,
        config: TrainingConfig,
        process_group: ProcessGroup,
    ) -> None:
        self.data, self.architecture, self.config = data, architecture, config
        self.process_group = process_group
        is_cuda = data.device.type == "cuda"
        self._step_count = math.ceil(_CUDA_SAMPLING_BATCH_SIZE / config.batch) if is_cuda else 1
        self._batches: dict[int, Batch] = {}

    def __getitem__(self, step: int) -> Batch:
        if step not in self._batches:
            first_step = step - step % self._step_count
            sample = self._sample_steps(first_step)
            batches = sample.split(len(sample.n) // self._step_count)
            self._batches = dict(enumerate(batches, first_step))
        return self._batches[step]

    def _sample_steps(self, first_step: int) -> Batch:
        """The concatenated batches of `_step_count` steps."""
        config, group, n_max = self.config, self.process_group, self.architecture.n_max
        stream = RandomStream(self.data.device, config.seed, BATCH_STREAM, first_step, group.rank)
        indices = first_step * config.batch + torch.arange(self._step_count * config.batch)
        indices = indices.view(self._step_count, -1)[:, group.rank :: group.world_size].flatten()
        n = config.channel.sample_n(self.architecture, len(indices), stream)
        clouds = self.data.sample_clouds(indices, n, stream)
        variance = config.channel.sample_noise_variance(len(indices), n_max // 2, stream)
        return Batch(clouds, n, variance, stream.sample_normal(len(indices), n_max))
