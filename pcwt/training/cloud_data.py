"""Training on whole shapes, each sampled to 2,048 normalized points."""

import hashlib
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pcwt.training.cutmix import apply_cutmix, find_similar_shapes
from pcwt.training.data import TrainingData
from pcwt.training.random_stream import SHUFFLE_STREAM, RandomStream
from pcwt.training.recipe import TrainingConfig
from pcwt.training.synthetic_shapes import generate_shapes

_MAX_SYNTHETIC_SHAPE_COUNT = 3000
_SYNTHETIC_SHAPES_PER_SHAPE = 8


def split_validation(shape_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return training and validation indices: 4% of a large set, up to 20% of a small one."""
    validation_count = max(shape_count // 25, min(shape_count // 5, 32), 1)
    order = np.random.default_rng(0).permutation(shape_count)
    return order[validation_count:], order[:validation_count]


class CloudData(TrainingData):
    """Shuffled epochs of the training split of `clouds` (count, 2048, 3), on their device."""

    def __init__(self, clouds: Tensor, config: TrainingConfig) -> None:
        self.config, self.device = config, clouds.device
        digest = hashlib.sha256(clouds.cpu().contiguous().numpy().data)
        self.identity = {"shapes": digest.hexdigest()}
        training_indices, validation_indices = split_validation(len(clouds))
        self.clouds, self.validation_clouds = clouds[training_indices], clouds[validation_indices]
        self.shape_count = self.epoch_size = len(self.clouds)

    def sample_clouds(self, sample_indices: Tensor, n: Tensor, stream: RandomStream) -> Tensor:
        augmentation, indices = self.config.augment, self._get_shape_indices(sample_indices)
        clouds = self.clouds[indices]
        if augmentation.spliced and (candidate_count := self._similar_shapes.shape[1]):
            selected = stream.sample_bernoulli(augmentation.spliced, len(indices)).nonzero()[:, 0]
            candidates = stream.sample_integers(candidate_count, len(selected))
            partners = self.clouds[self._similar_shapes[indices[selected], candidates]]
            clouds[selected] = apply_cutmix(clouds[selected], partners, stream)
        return augmentation.apply(clouds, self._synthetic_shapes, n, stream)

    def _get_shape_indices(self, sample_indices: Tensor) -> Tensor:
        first_epoch, last_epoch = (sample_indices[[0, -1]] // self.epoch_size).tolist()
        streams = [
            RandomStream(self.device, self.config.seed, SHUFFLE_STREAM, epoch)
            for epoch in range(first_epoch, last_epoch + 1)
        ]
        order = torch.cat([stream.sample_permutation(self.epoch_size) for stream in streams])
        return order[sample_indices - first_epoch * self.epoch_size]

    @cached_property
    def _similar_shapes(self) -> Tensor:
        return find_similar_shapes(self.clouds)

    @cached_property
    def _synthetic_shapes(self) -> Tensor:
        count = min(_MAX_SYNTHETIC_SHAPE_COUNT, _SYNTHETIC_SHAPES_PER_SHAPE * self.shape_count)
        rng = np.random.default_rng(self.config.seed)
        shapes = generate_shapes(count if self.config.augment.generated else 0, rng)
        return torch.from_numpy(shapes).to(self.device)
