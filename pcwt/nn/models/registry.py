"""The model kinds, and their configurations as the tables in recipes and weight files.

A kind is built in, or is the name of an entry point. A table never names a module to import.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from pcwt.errors import PcwtError
from pcwt.nn.models.base import Architecture
from pcwt.nn.models.paper.model import PaperConfig
from pcwt.nn.models.projection.model import ProjectionConfig
from pcwt.nn.models.sept.model import SeptConfig
from pcwt.nn.models.tile.config import TileConfig

ENTRY_POINT_GROUP = "pcwt.models"
ARCHITECTURES: dict[str, type[Architecture]] = {
    "paper": PaperConfig,
    "sept": SeptConfig,
    "projection": ProjectionConfig,
    "tile": TileConfig,
}

# For each kind, the value of each setting that the files of earlier releases do not store.
_STORED_DEFAULTS: dict[str, dict[str, Any]] = {"sept": {"revision": 1}}

T = TypeVar("T")


class UnknownKindError(ValueError):
    """A model kind is neither built in nor registered by an installed plug-in."""


def is_builtin(architecture: Architecture) -> bool:
    return type(architecture) in ARCHITECTURES.values()


def get_kind(architecture: Architecture) -> str:
    """The name under which the class of `architecture` is registered."""
    cls = type(architecture)
    for kind, builtin in ARCHITECTURES.items():
        if cls is builtin:
            return kind
    for plugin in entry_points(group=ENTRY_POINT_GROUP):
        with suppress(PcwtError):  # A broken plug-in must not affect the others.
            if plugin.name not in ARCHITECTURES and _load_plugin(plugin) is cls:
                return plugin.name
    raise PcwtError(
        f"{cls.__qualname__} is not a registered model kind; install its package with an entry "
        f"point in {ENTRY_POINT_GROUP}, under a name other than {', '.join(ARCHITECTURES)}"
    )


def get_architecture_class(kind: object) -> type[Architecture]:
    """The class registered as `kind`. Raises UnknownKindError if there is none."""
    if isinstance(kind, str) and kind in ARCHITECTURES:
        return ARCHITECTURES[kind]
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if isinstance(kind, str) and kind in plugins.names:
        return _load_plugin(plugins[kind])
    kinds = ", ".join([*ARCHITECTURES, *sorted(plugins.names - set(ARCHITECTURES))])
    raise UnknownKindError(
        f"model.kind is {kind!r}; choose from {kinds}, or install the plug-in that registers it "
        f"under {ENTRY_POINT_GROUP}"
    )


def architecture_to_dict(architecture: Architecture) -> dict[str, Any]:
    return {"kind": get_kind(architecture), **asdict(architecture)}


def architecture_from_dict(table: dict[str, Any]) -> Architecture:
    """Raises ValueError, naming the key, for a table that describes no architecture."""
    settings = parse_config_value(dict[str, Any], table, "model")
    cls = get_architecture_class(settings.pop("kind", None))
    return parse_config_value(cls, settings, "model")


def architecture_from_stored_dict(table: dict[str, Any]) -> Architecture:
    """`architecture_from_dict` for the table in a weight file or a checkpoint."""
    return architecture_from_dict(_STORED_DEFAULTS.get(str(table.get("kind")), {}) | table)


def parse_config_value(cls: type[T], value: Any, key: str) -> T:
    """Validate the TOML or JSON `value` as `cls`. Raises ValueError naming each invalid setting."""
    # Strict JSON mode maps tables to dataclasses and arrays to tuples, but never "3" or true to 3.
    document = json.dumps(value, default=str)
    try:
        return TypeAdapter(cls).validate_json(document, strict=True, extra="forbid")
    except ValidationError as error:
        raise ValueError("; ".join(_format_error(item, key) for item in error.errors())) from None


def _load_plugin(plugin: EntryPoint) -> type[Architecture]:
    description = f"the model plug-in {plugin.name} ({plugin.value})"
    try:
        cls = plugin.load()
    except Exception as error:  # Importing third-party code can raise anything.
        raise PcwtError(f"{description} failed to load: {error}") from error
    if not (isinstance(cls, type) and issubclass(cls, Architecture)):
        raise PcwtError(f"{description} is not a pcwt.nn.Architecture")
    return cls


def _format_error(error: Mapping[str, Any], key: str) -> str:
    path = [key, *map(str, error["loc"])]
    setting = ".".join(path)
    match error["type"]:
        case "unexpected_keyword_argument":
            return f"{'.'.join(path[:-1])} has no setting {path[-1]!r}"
        case "missing":
            return f"{setting} is missing"
        case "value_error":
            return f"{setting}: {error['ctx']['error']}"
    return f"{setting} is {error['input']!r}, but {error['msg'].removeprefix('Input ')}"
