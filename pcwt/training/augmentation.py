"""Augmentation of normalized clouds."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from pcwt.nn.models.config_types import NonNegativeFloat, UnitInterval
from pcwt.training.random_stream import RandomStream

# A small n lacks the capacity for out-of-distribution shapes, so their probabilities rise over
# this range of n.
_RAMP_START_N, _RAMP_END_N = 32, 1024


@dataclass(frozen=True)
class Augmentation:
    """`stretch` and `warp` are magnitudes, and the other settings are probabilities per cloud.

    The probabilities from `generated` on apply at n = 1,024 and decrease with n. `CloudData`
    applies CutMix (`spliced`), which needs the whole data set.
    """

    spliced: UnitInterval = 0.0
    mirror: UnitInterval = 0.0
    quarter_turn: UnitInterval = 0.0
    stretch: NonNegativeFloat = 0.0
    warp: NonNegativeFloat = 0.0
    generated: UnitInterval = 0.0
    parts: UnitInterval = 0.0
    mixtures: UnitInterval = 0.0
    bent: UnitInterval = 0.0
    rotated: UnitInterval = 0.0

    def apply(
        self, clouds: Tensor, synthetic_shapes: Tensor, n: Tensor, stream: RandomStream
    ) -> Tensor:
        """Augment `clouds` (B, N, 3) for codeword lengths `n` (B,), and normalize the result."""
        if self == Augmentation():
            return clouds
        batch_size, clouds = len(clouds), clouds.clone()
        log_range = math.log(_RAMP_END_N / _RAMP_START_N)
        augmentation_scale = ((n / _RAMP_START_N).log() / log_range).clamp(0.1, 1) ** 3

        def select_clouds(probability: float) -> Tensor:
            return stream.sample_bernoulli(probability * augmentation_scale, batch_size).nonzero()[
                :, 0
            ]

        if len(indices := select_clouds(self.generated)):
            clouds[indices] = synthetic_shapes[
                stream.sample_integers(len(synthetic_shapes), len(indices))
            ]
        if len(indices := select_clouds(self.parts)):
            clouds[indices] = _crop_half_space(clouds[indices], stream)
        if len(indices := select_clouds(self.mixtures)):
            clouds[indices] = _mix_clouds(clouds[indices], clouds[indices - 1], stream)

        xyz = clouds.mT.contiguous()  # (B, 3, N) vectorizes better than (B, N, 3).
        if self.warp:
            xyz = _warp_axes(xyz, self.warp, stream)
        if len(indices := select_clouds(self.bent)):
            xyz[indices] = _deform_elastically(xyz[indices], stream)
        matrix = self._sample_upright_transforms(batch_size, stream)
        indices = select_clouds(self.rotated)
        matrix[indices] = stream.sample_orthogonal_matrices(len(indices)) @ matrix[indices]
        xyz = matrix @ xyz
        xyz -= xyz.mean(dim=2, keepdim=True)
        xyz /= (xyz * xyz).sum(dim=1, keepdim=True).amax(dim=2, keepdim=True).sqrt().clamp(1e-6)
        return xyz.mT.contiguous()

    def _sample_upright_transforms(self, batch_size: int, stream: RandomStream) -> Tensor:
        scale = (self.stretch * stream.sample_uniform(-1, 1, batch_size, 3)).exp()
        scale[:, 0] *= 1 - 2 * stream.sample_bernoulli(self.mirror, batch_size).float()
        quarter_turns = stream.sample_integers(4, batch_size) * stream.sample_bernoulli(
            self.quarter_turn, batch_size
        )
        return build_yaw_matrices(quarter_turns * math.pi / 2) * scale.unsqueeze(1)


def build_yaw_matrices(angles: Tensor) -> Tensor:
    """The rotations (B, 3, 3) about z by `angles` (B,), in radians."""
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    return torch.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], 1).view(-1, 3, 3)


def _warp_axes(xyz: Tensor, magnitude: float, stream: RandomStream) -> Tensor:
    """Warp each axis of `xyz` (B, 3, N). Axis-aligned planes and x symmetry are preserved."""
    shape = (len(xyz), 3, 1)
    frequency = stream.sample_uniform(2, 6, *shape)
    phase = stream.sample_uniform(0, 2 * math.pi, *shape) * xyz.new_tensor([[0], [1], [1]])
    amplitude = magnitude * stream.sample_uniform(-1, 1, *shape) / frequency
    return torch.addcmul(xyz, amplitude, torch.addcmul(phase, frequency, xyz).sin_())


def _deform_elastically(xyz: Tensor, stream: RandomStream) -> Tensor:
    """Add a smooth random displacement field to `xyz` (B, 3, N)."""
    batch_size = len(xyz)
    phases = 1.5 * stream.sample_normal(batch_size, 4, 3) @ xyz
    waves = (phases + stream.sample_uniform(0, 2 * math.pi, batch_size, 4, 1)).sin()
    return xyz + 0.08 * stream.sample_normal(batch_size, 3, 4) @ waves


def _crop_half_space(clouds: Tensor, stream: RandomStream) -> Tensor:
    """Keep the 50% to 90% of each cloud on one side of a random plane, repeating its points."""
    batch_size, point_count, _ = clouds.shape
    order = (clouds @ stream.sample_normal(batch_size, 3, 1)).argsort(dim=1)
    kept_count = (stream.sample_uniform(0.5, 0.9, batch_size, 1, 1) * point_count).long()
    repeated = torch.arange(point_count, device=clouds.device).view(1, -1, 1) % kept_count
    return clouds.gather(1, order.gather(1, repeated).expand(-1, -1, 3))


def _mix_clouds(first: Tensor, second: Tensor, stream: RandomStream) -> Tensor:
    """Combine each of `first` (B, N, 3) with a scaled and translated copy of `second`."""
    batch_size, point_count, _ = first.shape
    scale = stream.sample_uniform(0.4, 1, batch_size, 1, 1)
    transformed = scale * second + 0.45 * stream.sample_normal(batch_size, 1, 3)
    return transformed.where(
        stream.sample_bernoulli(scale**2 / (1 + scale**2), batch_size, point_count, 1), first
    )
