"""Symbol files: a plain complex64 `.npy` array, and the JSON sidecar beside it."""

import hashlib
import json
import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pcwt.errors import PcwtError
from pcwt.files.atomic import write_pair
from pcwt.files.ownership import OutputKind, Provenance
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.symbols import (
    ModelId,
    SymbolFile,
    validate_noise_variance,
    validate_symbols,
)

FORMAT_NAME = "pcwt-symbols"
FORMAT_VERSION = 1


def get_sidecar_path(path: Path) -> Path:
    """`tx.npy.json` for `tx.npy`."""
    return path.with_name(f"{path.name}.json")


def check_symbols_suffix(path: Path) -> None:
    """Reject an output name that the other commands would not recognize as a symbol file."""
    if path.suffix.lower() != ".npy":
        raise PcwtError(f"{path}: a symbol file's name must end in .npy")


def read_symbols(path: str | Path, meta: str | Path | None = None) -> SymbolFile:
    """Read symbols with the sidecar beside them, if there is one, or with the sidecar `meta`.

    A sidecar found beside the symbols must match them. `meta` need not, but then it gives only
    the model and the placement, since its channel history is that of other symbols.
    """
    path = Path(path)
    symbols = _read_array(path)
    sidecar = Path(meta) if meta else get_sidecar_path(path)
    if meta is None and not sidecar.exists():
        return SymbolFile(symbols)
    try:
        fields = json.loads(sidecar.read_bytes())
        _require_valid(fields["format"] == FORMAT_NAME, "format")
        if fields["version"] != FORMAT_VERSION:
            raise PcwtError(
                f"{sidecar}: has format version {fields['version']}, "
                f"and this pcwt reads {FORMAT_VERSION}"
            )
        matches = fields["symbols_sha256"] == _compute_digest(symbols)
        if meta is None and not matches:
            raise PcwtError(
                f"{path}: does not match its sidecar, which may describe another cloud; write "
                "both files again. Only if you changed that cloud's symbols yourself, name the "
                "sidecar with `meta`"
            )
        return SymbolFile(
            symbols,
            _parse_model(fields["model"]),
            _parse_placement(fields["placement"]),
            _parse_variance(fields["noise_variance"], len(symbols)) if matches else None,
        )
    except OSError as error:
        raise PcwtError(f"{sidecar}: {error.strerror}") from error
    except KeyError as error:
        raise PcwtError(f"{sidecar}: not a valid sidecar: it has no {error}") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise PcwtError(f"{sidecar}: not a valid sidecar: {error}") from error


def _read_provenance(path: Path) -> Provenance | None:
    """A valid sidecar identifies the array that it matches, and is all that a kill may leave."""
    fields = json.loads(get_sidecar_path(path).read_bytes())
    if fields["format"] != FORMAT_NAME:
        return None
    if path.exists() and fields["symbols_sha256"] != _compute_digest(_read_array(path)):
        return None
    depth = fields.get("directory_depth")
    return Provenance(depth if isinstance(depth, int) else None)


SYMBOLS_OUTPUT = OutputKind(
    "an unmodified symbol file that pcwt wrote",
    _read_provenance,
    lambda path: [path, get_sidecar_path(path)],
)


def write_symbols(
    path: str | Path, file: SymbolFile, *, force: bool = False, directory_depth: int | None = None
) -> None:
    """Write the array and its sidecar. Neither is renamed to its target until both are complete.

    Without `force`, only a symbol file that pcwt wrote is replaced. Commands that fill a
    directory record the file's `directory_depth` in it.
    """
    path = Path(path)
    check_symbols_suffix(path)
    if not isinstance(file, SymbolFile):
        raise PcwtError(f"file must be a SymbolFile; got {type(file).__name__}")
    symbols = validate_symbols(file.symbols, path)
    fields: dict[str, Any] = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "model": file.model and asdict(file.model),
        "placement": file.placement and asdict(file.placement),
        "symbols_sha256": _compute_digest(symbols),
        "noise_variance": _serialize_variance(
            validate_noise_variance(file.noise_variance, len(symbols))
        ),
    }
    if directory_depth is not None:
        fields["directory_depth"] = directory_depth
    text = json.dumps(fields, indent=2, allow_nan=False) + "\n"
    with write_pair(path, SYMBOLS_OUTPUT, force) as (array, sidecar):
        np.save(array, symbols)
        sidecar.write(text.encode())


def _read_array(path: Path) -> np.ndarray:
    try:
        if path.stat().st_size == 0:
            raise PcwtError(f"{path}: the file is empty")
        return validate_symbols(np.lib.format.open_memmap(path, mode="r"), path)
    except PcwtError:
        raise
    except OSError as error:
        raise PcwtError(f"{path}: {error.strerror}") from error
    except Exception as error:  # NumPy's header parser raises many types on a damaged header.
        raise PcwtError(f"{path}: truncated, or not a .npy array of numbers ({error})") from error


def _compute_digest(symbols: np.ndarray) -> str:
    return hashlib.sha256(symbols.astype("<c8").tobytes()).hexdigest()


def _require_valid(is_valid: object, field: str) -> None:
    if not is_valid:
        raise ValueError(f"invalid {field}")


def _parse_model(field: Any) -> ModelId | None:
    if field is None:
        return None
    name, model_hash = field["name"], field["hash"]
    _require_valid(
        isinstance(name, str | None) and re.fullmatch("[0-9a-f]{8,64}", model_hash), "model"
    )
    return ModelId(name, model_hash)


def _parse_placement(field: Any) -> NormalizationTransform | None:
    if field is None:
        return None
    (x, y, z), scale, up = field["centre"], field["scale"], field["up"]
    is_finite = all(map(math.isfinite, (x, y, z, scale)))
    _require_valid(is_finite and scale > 0 and up in ("z", "y"), "placement")
    return NormalizationTransform((float(x), float(y), float(z)), float(scale), up)


def _serialize_variance(variance: np.ndarray | None) -> float | list[float | None] | None:
    """One number if all symbols share it; else a list, with null for an erased symbol."""
    if variance is None:
        return None
    if math.isfinite(variance[0]) and (variance == variance[0]).all():
        return float(variance[0])
    return [None if value == math.inf else value for value in variance.tolist()]


def _parse_variance(field: Any, symbol_count: int) -> np.ndarray | None:
    if field is None:
        return None
    values = field if isinstance(field, list) else [field] * symbol_count
    variance = np.array([math.inf if value is None else value for value in values], dtype=float)
    _require_valid(variance.shape == (symbol_count,) and (variance >= 0).all(), "noise_variance")
    return variance
