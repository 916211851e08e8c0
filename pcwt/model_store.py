"""Locating models, and reading their headers and hashes. It does not import torch.

A weight file is safetensors with its description inside, and supports one range of n. A model is
one such file, or a directory of them that support different ranges.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from pcwt.errors import PcwtError
from pcwt.files.ownership import OutputKind

FORMAT_VERSION = 1
DEFAULT_MODEL = "default"
WEIGHT_FILE_SUFFIX = ".safetensors"
TILED_N = range(1026, 2_000_001, 2)
"""What a tile model supports. Its own `n_min` and `n_max` bound the n of one tile."""
PRETRAINED_PREFIX = "shipped:"
MODEL_OUTPUT = OutputKind(
    "replaced by default, because stored symbols may depend on a model", lambda path: None
)
_PACKAGE_DIRECTORY = Path(__file__).parent
# A wheel holds models/ inside the package; a checkout holds it beside the package.
MODELS_DIRECTORY = (
    _PACKAGE_DIRECTORY / "models"
    if (_PACKAGE_DIRECTORY / "models").is_dir()
    else _PACKAGE_DIRECTORY.parent / "models"
)
FALLBACK_CLOUD_PATH = MODELS_DIRECTORY / "no-signal.npy"


@dataclass(frozen=True)
class WeightFile:
    path: Path

    @cached_property
    def header(self) -> dict[str, Any]:
        try:
            with safe_open(self.path, "numpy") as file:
                header = json.loads((file.metadata() or {})["pcwt"])
            version, _ = header["format_version"], int(header["model"]["n_max"])
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise PcwtError(f"{self.path}: not a pcwt model, or a damaged one") from None
        if version != FORMAT_VERSION:
            raise PcwtError(f"{self.path}: model format {version} needs a newer pcwt")
        return header

    @cached_property
    def hash(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @property
    def is_tile_model(self) -> bool:
        return self.header["model"].get("kind") == "tile"

    @property
    def supported_n(self) -> range:
        if self.is_tile_model:
            return TILED_N
        return range(self.header["model"]["n_min"], self.header["model"]["n_max"] + 1, 2)


@dataclass(frozen=True)
class Model:
    """`name` is a pretrained name, or else an absolute path."""

    name: str
    files: tuple[WeightFile, ...]

    @property
    def has_tile_file(self) -> bool:
        return any(file.is_tile_model for file in self.files)

    @property
    def object_n(self) -> list[int]:
        """Every n at which a cloud is sent whole and not as tiles, ascending."""
        return sorted(
            {n for file in self.files if not file.is_tile_model for n in file.supported_n}
        )

    @property
    def supported_n_text(self) -> str:
        """The supported n as text for messages, with adjacent ranges merged."""
        n_ranges: list[tuple[int, int]] = []
        for file in self.files:
            first, last = file.supported_n[0], file.supported_n[-1]
            if n_ranges and first <= n_ranges[-1][1] + 2:
                first, previous_last = n_ranges.pop()
                last = max(last, previous_last)
            n_ranges.append((first, last))
        return " and ".join(f"n={a}" if a == b else f"even n from {a} to {b}" for a, b in n_ranges)

    def get_weight_file(self, n: int) -> WeightFile:
        """Where ranges overlap, the file whose range starts later is used."""
        for file in reversed(self.files):
            if n in file.supported_n:
                return file
        raise PcwtError(
            f"the model {self.name} does not support n={n} ({n / 2:g} symbols); "
            f"it supports {self.supported_n_text}"
        )


def list_pretrained_models() -> list[str]:
    return sorted({path.parent.name for path in MODELS_DIRECTORY.glob(f"*/*{WEIGHT_FILE_SUFFIX}")})


def resolve_model_argument(model: str | Path | None) -> str:
    """Convert a `model` argument to the name that `open_model` takes. None is the default.

    A pretrained name is rejected if the working directory also has a model of that name. Names in
    sidecars are not resolved here: they are pretrained names or absolute paths.
    """
    if model is None:
        return DEFAULT_MODEL
    name, path = str(model), Path(model)
    if name.startswith(PRETRAINED_PREFIX):
        if (name := name.removeprefix(PRETRAINED_PREFIX)) not in list_pretrained_models():
            raise PcwtError(
                f"{model}: no such model; pcwt ships {', '.join(list_pretrained_models())}"
            )
        return name
    is_local_model = path.is_file() or any(path.glob(f"*{WEIGHT_FILE_SUFFIX}"))
    if (
        name not in list_pretrained_models()
        or not is_local_model
        or path.samefile(MODELS_DIRECTORY / name)
    ):
        return name
    if isinstance(model, Path):  # pathlib drops a leading "./".
        return str(model.absolute())
    raise PcwtError(
        f"{name}: is both a shipped model and a path in the working directory; "
        f"write ./{name} for yours, or {PRETRAINED_PREFIX}{name} for the shipped one"
    )


def locate_model(name: str) -> tuple[str, list[Path]]:
    """A model's canonical name and its files, none of which is opened."""
    is_pretrained = name in list_pretrained_models()
    path = MODELS_DIRECTORY / name if is_pretrained else Path(name).absolute()
    paths = [path] if path.is_file() else list(path.glob(f"*{WEIGHT_FILE_SUFFIX}"))
    if not paths:
        raise PcwtError(
            f"{name}: no such model file; pcwt ships {', '.join(list_pretrained_models())}"
        )
    return name if is_pretrained else str(path), paths


def open_model(name: str) -> Model:
    """A pretrained model by name, a weight file, or a directory of weight files."""
    name, paths = locate_model(name)
    files = sorted(map(WeightFile, paths), key=lambda file: (file.supported_n.start, file.path))
    return Model(name, tuple(files))


@cache  # Otherwise each demodulated file would hash the pretrained weights again.
def find_model_by_hash(hash_prefix: str) -> str:
    """The name of the pretrained model with a file whose hash starts with `hash_prefix`."""
    for name in list_pretrained_models():
        if any(file.hash.startswith(hash_prefix) for file in open_model(name).files):
            return name
    raise PcwtError(f"no pretrained model has the hash {hash_prefix[:12]}; pass yours as `model`")


def describe_model(name: str) -> dict[str, Any]:
    """The metadata of a model that `pcwt info` prints."""
    model = open_model(name)
    files = [{"file": file.path.name, "hash": file.hash, **file.header} for file in model.files]
    return {"kind": "model", "name": model.name, "serves": model.supported_n_text, "files": files}


@cache
def load_fallback_cloud() -> np.ndarray:
    """The reconstruction that is scored for an outage: float32 (2048, 3)."""
    return np.load(FALLBACK_CLOUD_PATH).astype(np.float32)
