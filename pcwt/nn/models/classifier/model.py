"""A 3D convolutional classifier on a cloud's distance field, which ignores point density."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from pcwt.files.atomic import open_atomic
from pcwt.geometry.matching import find_nearest_indices
from pcwt.model_store import MODELS_DIRECTORY

CLASSIFIER_PATH = MODELS_DIRECTORY / "classifier.safetensors"
SYMMETRY_COUNT = 8
_FORMAT_VERSION = 1
_RESOLUTION = 20
_DISTANCE_SCALE = 0.1
_GRID_AXIS = np.linspace(-0.9, 0.9, _RESOLUTION, dtype=np.float32)
_GRID_POINTS = np.stack(np.meshgrid(*[_GRID_AXIS] * 3, indexing="ij"), axis=-1).reshape(-1, 3)


def compute_distance_field(points: np.ndarray) -> Tensor:
    """exp(-distance / 0.1) from each node of a 20^3 grid to normalized `points` (N, 3)."""
    points = points.astype(np.float32)
    offsets = _GRID_POINTS - points[find_nearest_indices(_GRID_POINTS, points)]
    field = np.exp(-np.linalg.norm(offsets, axis=1) / _DISTANCE_SCALE)
    return torch.from_numpy(field).view(_RESOLUTION, _RESOLUTION, _RESOLUTION)


def apply_symmetry(fields: Tensor, index: int) -> Tensor:
    """One of the 8 symmetries of the square, about z, applied to `fields` (B, x, y, z)."""
    return (fields.flip(1) if index >= 4 else fields).rot90(index % 4, (1, 2))


class ShapeClassifier(nn.Sequential):
    """Maps distance fields (B, 20, 20, 20) of z-up shapes to logits (B, classes)."""

    def __init__(self, class_names: Sequence[str]) -> None:
        layers: list[nn.Module] = [nn.Unflatten(1, (1, _RESOLUTION))]
        for convolution in (
            nn.Conv3d(1, 16, 4, stride=2, padding=1, bias=False),
            nn.Conv3d(16, 48, 4, stride=2, padding=1, bias=False),
            nn.Conv3d(48, 96, 3, bias=False),
        ):
            layers += [convolution, nn.BatchNorm3d(convolution.out_channels), nn.ReLU()]
        layers += [nn.Flatten(), nn.Linear(96 * 3**3, 256, bias=False), nn.BatchNorm1d(256)]
        super().__init__(*layers, nn.ReLU(), nn.Dropout(0.2), nn.Linear(256, len(class_names)))
        self.class_names = list(class_names)

    @torch.no_grad()
    def classify_fields(self, fields: Tensor) -> Tensor:
        """The class indices (B,) of highest mean logit over the symmetries."""
        views = torch.cat([apply_symmetry(fields, index) for index in range(SYMMETRY_COUNT)])
        return self(views).unflatten(0, (SYMMETRY_COUNT, -1)).mean(dim=0).argmax(dim=1)

    def classify_cloud(self, points: np.ndarray) -> str:
        """The class name of normalized `points` (N, 3)."""
        return self.class_names[int(self.classify_fields(compute_distance_field(points)[None]))]

    def save(self, path: Path, run: dict[str, Any]) -> None:
        """Write the weights in float16, with the class names and the training `run`'s metadata."""
        header = {"format_version": _FORMAT_VERSION, "classes": self.class_names, "run": run}
        tensors = {
            name: (tensor.half() if tensor.is_floating_point() else tensor).contiguous()
            for name, tensor in self.state_dict().items()
        }
        with open_atomic(path) as file:
            file.write(save(tensors, {"classifier": json.dumps(header)}))

    @classmethod
    def load(cls, path: Path = CLASSIFIER_PATH) -> Self:
        with safe_open(path, "pt") as file:
            classifier = cls(json.loads(file.metadata()["classifier"])["classes"])
        classifier.load_state_dict(load_file(path))
        return classifier.eval()
