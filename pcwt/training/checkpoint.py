"""The state of a run, and the checkpoint file from which it resumes."""

import io
import math
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from pcwt.errors import PcwtError
from pcwt.files.atomic import open_atomic
from pcwt.training.recipe import Recipe

_FORMAT_VERSION = 1


@dataclass
class TrainingState:
    """The progress of a run. The field names are keys in the checkpoint."""

    minutes: float | None = None
    """The time budget, or None to train for the recipe's epochs."""
    step: int = 0
    progress: float = 0.0
    """The completed fraction of the run."""
    seconds: float = 0.0
    core_seconds: float = 0.0
    best: float = math.inf
    """The lowest validation CD."""
    recent: list[float] = field(default_factory=list)
    """The training CD of each step since the last validation."""
    log: list[dict[str, float]] = field(default_factory=list)
    next_validation_seconds: float = 0.0
    """With a time budget, the earliest value of `seconds` at which to validate again."""


def get_checkpoint_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.checkpoint")


def write_checkpoint(
    path: Path, recipe: Recipe, data_identity: dict[str, str], contents: dict[str, Any]
) -> None:
    checkpoint = {"version": _FORMAT_VERSION, "recipe": recipe.to_dict()} | data_identity | contents
    # Writing to the file itself, torch.save would report a full disk as a RuntimeError.
    torch.save(checkpoint, buffer := io.BytesIO())
    with open_atomic(path) as file:
        file.write(buffer.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any] | None:
    """Return the checkpoint's contents, or None if there is no such file."""
    if not path.is_file():
        return None
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
        raise PcwtError(f"{path}: the checkpoint is damaged; delete it to start again") from None


def check_same_run(
    path: Path, checkpoint: dict[str, Any], recipe: Recipe, data_identity: dict[str, str]
) -> None:
    """Raise unless `checkpoint`, read from `path`, belongs to a run of this recipe and data."""
    expected = {"version": _FORMAT_VERSION} | data_identity
    differing_keys = [key for key, value in expected.items() if checkpoint.get(key) != value]
    if not recipe.matches_stored_dict(checkpoint.get("recipe")):
        differing_keys.append("recipe")
    if differing_keys:
        raise PcwtError(
            f"{path}: is the checkpoint of another run: its {' and '.join(differing_keys)} differed"
        )
