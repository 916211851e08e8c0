"""`pcwt info`: describe a shape, a symbol file or a model."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pcwt.cli import options
from pcwt.cli.terminal import print_result
from pcwt.errors import PcwtError


def run_command(
    file: Annotated[str, Argument(metavar="FILE", help="A shape, a symbol file or a model.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    index: options.Index = None,
) -> None:
    """Describe a shape, a symbol file or a model.

    Example: pcwt info chair.ply --json
    """
    metadata = _describe_file(file, index)
    if as_json:
        print(json.dumps(metadata))
        return
    lines = list(_flatten_metadata(metadata))
    width = max(len(key) for key, _ in lines)
    for key, value in lines:
        print_result(f"{key:<{width}}  {value}")
    if metadata.get("clouds", 1) > 1:
        print(f"This is cloud {index or 0} of {metadata['clouds']}; choose another with --index.")


def _describe_file(file: str, index: int | None) -> dict[str, Any]:
    from pcwt.files.shapes import read_shape
    from pcwt.files.shapes.npy import is_complex_array

    path = Path(file)
    if (
        path.suffix.lower() == ".safetensors"
        or not (path.suffix or path.exists())
        or _is_model_name(path)
    ):
        from pcwt import model_store

        return model_store.describe_model(model_store.resolve_model_argument(file))
    if path.is_file() and is_complex_array(path):
        return _describe_symbols(path)
    return read_shape(path, index).describe()


def _is_model_name(path: Path) -> bool:
    """Whether `path` is what `train -o NAME` writes: a weight file or a directory of them."""
    from pcwt import model_store

    if path.is_dir():
        return (
            any(path.glob(f"*{model_store.WEIGHT_FILE_SUFFIX}"))
            or str(path) in model_store.list_pretrained_models()
        )
    try:
        return not path.suffix and path.is_file() and bool(model_store.WeightFile(path).header)
    except PcwtError:
        return False


def _describe_symbols(path: Path) -> dict[str, Any]:
    """Only a sidecar or unit power shows that a complex array is a symbol file."""
    from pcwt.files.symbols import get_sidecar_path, read_symbols
    from pcwt.symbols import check_unit_power

    frame = read_symbols(path)
    metadata = frame.describe()
    try:
        if not get_sidecar_path(path).exists():
            check_unit_power(frame.symbols)
    except PcwtError:
        raise PcwtError(
            f"{path}: is not a point cloud. It holds {metadata['symbols']} complex values of mean "
            f"power {metadata['power']:.3g} and has no sidecar; if they are received symbols, "
            "pcwt decode reads them"
        ) from None
    return metadata


def _flatten_metadata(metadata: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in metadata.items():
        if isinstance(value, dict):
            yield from _flatten_metadata(value, f"{prefix}{key}.")
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield from _flatten_metadata(
                {str(i): item for i, item in enumerate(value)}, f"{prefix}{key}."
            )
        elif value is not None:
            yield prefix + key, _format_value(value)


def _format_value(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.10g}"
        case list() | tuple():
            return " ".join(map(_format_value, value))
    return str(value)
