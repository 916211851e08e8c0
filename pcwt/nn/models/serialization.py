"""Loading a `System` from a weight file, and saving one."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_model, save

from pcwt.errors import PcwtError
from pcwt.files.atomic import open_atomic
from pcwt.files.ownership import check_replaceable
from pcwt.model_store import FORMAT_VERSION, MODEL_OUTPUT, WeightFile
from pcwt.nn.models.base import System
from pcwt.nn.models.registry import (
    ENTRY_POINT_GROUP,
    UnknownKindError,
    architecture_from_stored_dict,
    architecture_to_dict,
)
from pcwt.nn.models.tensor_names import get_stored_name

_TRAINING_ATTRIBUTE = "training_settings"


def load_weights(weight_file: WeightFile) -> System:
    """Return the networks, on the CPU and in evaluation mode."""
    try:
        architecture = architecture_from_stored_dict(weight_file.header["model"])
        with torch.random.fork_rng(devices=[]):
            system = System(architecture)
        load_model(system, weight_file.path)
    except UnknownKindError:
        raise PcwtError(
            f"{weight_file.path}: has the model kind {weight_file.header['model'].get('kind')!r}; "
            f"install the plug-in that registers it under {ENTRY_POINT_GROUP}, or a newer pcwt"
        ) from None
    except (ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[-1].strip()[:200]
        raise PcwtError(f"{weight_file.path}: the weights do not fit the model: {cause}") from None
    vars(system)[_TRAINING_ATTRIBUTE] = weight_file.header.get("training")
    return system.eval()


def save_weights(
    path: Path, system: System, provenance: dict[str, Any], *, force: bool = False
) -> None:
    """Store matrices as float16. Vectors stay float32: batch-norm variances need the range.

    A loaded `system` keeps its file's training settings, unless `provenance` has others.
    Without `force`, no existing file is replaced.
    """
    model = architecture_to_dict(system.architecture)
    # A tensor that the transmitter and the receiver share is stored once.
    distinct = {tensor.data_ptr(): (name, tensor) for name, tensor in system.state_dict().items()}
    tensors = {
        get_stored_name(model["kind"], name): _convert_for_storage(tensor)
        for name, tensor in distinct.values()
    }
    if training := vars(system).get(_TRAINING_ATTRIBUTE):
        provenance = {**provenance, "training": provenance.get("training", training)}
    header = {
        "format_version": FORMAT_VERSION,
        **provenance,
        "model": model,
    }
    check_replaceable(path, MODEL_OUTPUT, force)
    with open_atomic(path) as file:
        file.write(save(tensors, {"pcwt": json.dumps(header)}))


def _convert_for_storage(tensor: torch.Tensor) -> torch.Tensor:
    is_matrix = tensor.ndim > 1 and tensor.is_floating_point()
    return (tensor.half() if is_matrix else tensor).cpu().contiguous()
