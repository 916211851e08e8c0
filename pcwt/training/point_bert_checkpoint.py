"""Initializing the encoder from a checkpoint of the Point-BERT repository."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcwt.errors import PcwtError
from pcwt.nn.models.paper.point_bert import PointBert

_CHECKPOINT_NAMES = {
    r"^embed\.(first|second)\.": r"encoder.\1_conv.",
    r"^token_projection\.": "reduce_dim.",
    r"^position\.": "pos_embed.",
    r"^blocks\.": "blocks.blocks.",
    r"\.(qkv|proj)\.": r".attn.\1.",
    r"\.mlp\.0\.": ".mlp.fc1.",
    r"\.mlp\.2\.": ".mlp.fc2.",
}
_PREFIX_PATTERN = r"^(module\.|base_model\.|transformer_q\.)*"


def load_point_bert(encoder: PointBert, path: Path) -> None:
    """Fill every entry of `encoder` from a pre-training or a classifier checkpoint."""
    try:
        with torch.serialization.safe_globals(_list_numpy_globals()):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        entries = checkpoint.get("base_model") or checkpoint.get("model") or checkpoint
        stored = {re.sub(_PREFIX_PATTERN, "", name): value for name, value in entries.items()}
    except (RuntimeError, EOFError, KeyError, AttributeError, TypeError, pickle.UnpicklingError):
        raise PcwtError(f"{path}: damaged, or not a PyTorch checkpoint of plain tensors") from None
    state = {}
    for name, expected in encoder.state_dict().items():
        stored_name = name
        for pattern, replacement in _CHECKPOINT_NAMES.items():
            stored_name = re.sub(pattern, replacement, stored_name)
        tensor = stored.get(stored_name)
        if not isinstance(tensor, torch.Tensor):
            raise PcwtError(f"{path}: not a Point-BERT checkpoint: it has no {stored_name}")
        if tensor.shape not in (
            expected.shape,
            (*expected.shape, 1),
        ):  # Stored as 1x1 convolutions.
            raise PcwtError(
                f"{path}: {stored_name} has shape {tuple(tensor.shape)}, but the recipe needs "
                f"{tuple(expected.shape)}; the published sizes are those of "
                '`recipe="paper"`'
            )
        state[name] = tensor.view(expected.shape)
    encoder.load_state_dict(state)


def _list_numpy_globals() -> list[Any]:
    """The globals that unpickle numeric NumPy values, which Point-BERT saves under `metrics`."""
    constructors: list[Any] = [value.__reduce__()[0] for value in (np.float64(0), np.zeros(0))]
    type_codes = "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
    return [
        np.dtype,
        np.ndarray,
        *{type(np.dtype(code)) for code in type_codes},
        *(
            (constructor, f"numpy.{package}.multiarray.{constructor.__name__}")
            for constructor in constructors
            for package in ("core", "_core")  # NumPy 1 and NumPy 2
        ),
    ]
