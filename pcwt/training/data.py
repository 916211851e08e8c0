"""The interface between the training loop and the point clouds that it trains on."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from pcwt.training.random_stream import RandomStream


class TrainingData(ABC):
    """An endless sequence of augmented training clouds, and a fixed validation set."""

    device: torch.device
    identity: dict[str, str]
    """Stored in checkpoints. A run resumes only on data with an equal identity."""
    shape_count: int
    """The number of shapes that the training clouds come from."""
    epoch_size: int
    """The number of clouds in one epoch."""
    validation_clouds: Tensor
    """(count, points, 3), on `device`."""
    micro_batch_size: int | None = None
    """The maximum number of clouds in one forward pass. None is the whole batch."""

    @abstractmethod
    def sample_clouds(self, sample_indices: Tensor, n: Tensor, stream: RandomStream) -> Tensor:
        """Return the clouds (B, points, 3) at `sample_indices` (B,) of the sequence.

        `sample_indices` is ascending and on the CPU. `n` (B,) is each cloud's codeword length.
        The result depends only on the arguments, so that a resumed run is exact.
        """

    def average_distances(self, distances: Tensor) -> float:
        """Reduce the Chamfer distances (count,) of the validation clouds to one score."""
        return distances.mean().item()
