"""The default model's decoder for channel capacities too low to determine a surface."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcwt.geometry.sampling import INPUT_POINT_COUNT

_SCALE = 0.1
_SIDE = 20
_PLANES = (slice(0, 2), slice(0, 3, 2), slice(1, 3))  # xy, xz and yz.
_JITTER_WIDTH = 0.06  # About the distance between neighboring points.
_R3_INCREMENTS = (0.8191725134, 0.6710436067, 0.5497004779)  # A low-discrepancy sequence.


class FreePointDecoder(nn.Module):
    """Template points, moved by a mixture of learned displacements and by one linear map."""

    def __init__(self, width: int, mode_count: int) -> None:
        super().__init__()
        self.template_points = nn.Parameter(0.25 * torch.randn(INPUT_POINT_COUNT * 3))
        self.mixture = nn.Linear(width, mode_count)
        self.modes = nn.Parameter(torch.zeros(INPUT_POINT_COUNT * 3, mode_count))
        self.linear_transform = nn.Parameter(torch.zeros(3 * 3, width))
        self.displacement_field = TriplaneDisplacementField(width, mode_count)

    def forward(self, feature: Tensor, point_count: int) -> Tensor:
        displacements = functional.linear(_SCALE * self.mixture(feature), self.modes)
        points = (self.template_points + displacements).view(-1, INPUT_POINT_COUNT, 3)
        transform = functional.linear(_SCALE * feature, self.linear_transform).view(-1, 3, 3)
        points = points + points @ transform
        points = self.displacement_field(feature, points[:, :point_count])
        if point_count <= INPUT_POINT_COUNT:
            return points
        extra_indices = torch.arange(point_count - INPUT_POINT_COUNT, device=points.device)
        jitter = (
            extra_indices.unsqueeze(1) * points.new_tensor(_R3_INCREMENTS, dtype=torch.float64)
        ).frac()
        return torch.cat(
            [
                points,
                points[:, extra_indices % INPUT_POINT_COUNT]
                + _JITTER_WIDTH * (jitter.float() - 0.5),
            ],
            dim=1,
        )


class TriplaneDisplacementField(nn.Module):
    """Displaces points by a predicted 2D field on each of the three axis planes in turn.

    Unlike a per-point displacement, a field can move all nearby points onto a surface.
    """

    def __init__(self, width: int, mode_count: int) -> None:
        super().__init__()
        self.mixture = nn.Linear(width, mode_count)
        self.modes = nn.Parameter(torch.zeros(len(_PLANES) * 3 * _SIDE**2, mode_count))

    def forward(self, feature: Tensor, points: Tensor) -> Tensor:
        fields = functional.linear(_SCALE * self.mixture(feature), self.modes).float()
        fields = fields.view(-1, len(_PLANES), 3, _SIDE, _SIDE)
        for axes, field in zip(_PLANES, fields.unbind(dim=1), strict=True):
            coordinates = points[:, None, :, axes]
            displacements = functional.grid_sample(
                field, coordinates, "bilinear", "border", align_corners=False
            )
            points = points + displacements[:, :, 0].mT
        return points
