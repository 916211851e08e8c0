"""Recipes: all the settings of a training run, read from TOML."""

import math
import tomllib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from pcwt.errors import PcwtError
from pcwt.model_store import MODELS_DIRECTORY, PRETRAINED_PREFIX
from pcwt.nn.models import registry
from pcwt.nn.models.base import Architecture
from pcwt.nn.models.config_types import NonNegativeFloat, UnitInterval
from pcwt.nn.models.tile.config import TileConfig
from pcwt.training.augmentation import Augmentation
from pcwt.training.channel_distribution import ChannelDistribution
from pcwt.training.tiles.config import TileSampling

RECIPES_DIRECTORY = MODELS_DIRECTORY / "recipes"


@dataclass(frozen=True)
class TrainingConfig:
    """docs/training.md explains each setting. The defaults are the paper's."""

    epochs: Annotated[int, Field(ge=1)] = 200
    batch: Annotated[int, Field(ge=2)] = 32
    max_cpu_batch: Annotated[int, Field(ge=2)] | None = None
    optimiser: Literal["adamw", "adam", "soap"] = "adamw"
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 3e-4
    weight_decay: NonNegativeFloat = 0.05
    schedule: Literal["cosine", "linear", "halving"] = "cosine"
    warm_up: Annotated[float, Field(ge=0, lt=1)] = 0.05
    beta: NonNegativeFloat = 1.0
    orthogonalise: bool = False
    loss_power: NonNegativeFloat = 1.0
    plain_finish: UnitInterval = 0.0
    hedge_by: UnitInterval = 0.4
    tf32: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**64)] = 0
    channel: ChannelDistribution = field(default_factory=ChannelDistribution)
    augment: Augmentation = field(default_factory=Augmentation)
    tiles: TileSampling | None = None
    """If set, the model trains on tiles and not on whole shapes."""

    def get_learning_rate(self, progress: float) -> float:
        """The learning rate at `progress`, the completed fraction of the run."""
        if progress < self.warm_up:
            return self.learning_rate * progress / self.warm_up
        decay_progress = (progress - self.warm_up) / (1 - self.warm_up)
        decay = {
            "cosine": (1 + math.cos(math.pi * decay_progress)) / 2,
            "linear": 1 - decay_progress,
            "halving": 0.5 ** int(10 * decay_progress),
        }
        return self.learning_rate * decay[self.schedule]


@dataclass(frozen=True)
class Recipe:
    name: str
    model: Architecture
    training: TrainingConfig

    def __post_init__(self) -> None:
        if self.is_for_tiles and self.training.tiles is None:
            object.__setattr__(self, "training", replace(self.training, tiles=TileSampling()))

    @property
    def is_for_tiles(self) -> bool:
        return isinstance(self.model, TileConfig)

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": registry.architecture_to_dict(self.model),
            "training": asdict(self.training),
        }

    def matches_stored_dict(self, table: Any) -> bool:
        """Whether `table`, from `to_dict` of this or an earlier release, has the same settings."""
        try:
            model = registry.architecture_from_stored_dict(table["model"])
            training = registry.parse_config_value(TrainingConfig, table["training"], "training")
        except (KeyError, TypeError, ValueError):
            return False
        return (model, training) == (self.model, self.training)


def list_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES_DIRECTORY.glob("*.toml"))


def load_recipes(name: str) -> list[Recipe]:
    """Load a shipped recipe by name, or a TOML file. One that lists `parts` gives each of them.

    A `name` that is both is rejected. Inside a recipe, a shipped name is always the shipped recipe.
    """
    if name in list_recipes() and Path(name).is_file():
        raise PcwtError(
            f"{name}: is both a shipped recipe and a file in the working directory; "
            f"write ./{name} for yours, or {PRETRAINED_PREFIX}{name} for the shipped one"
        )
    try:
        table = _read_table(name, Path())
        if table.keys() != {"parts"}:
            return [_parse_recipe(name, table)]
        parts = registry.parse_config_value(tuple[str, ...], table["parts"], "parts")
        return [
            _parse_recipe(part, _read_table(part, Path(name).parent)) for part in parts or [name]
        ]
    except (ValueError, TypeError, RecursionError) as error:
        raise PcwtError(f"{name}: not a usable recipe: {error}") from None


def _parse_recipe(name: str, table: dict[str, Any]) -> Recipe:
    if unknown := table.keys() - {"model", "training"}:
        raise ValueError(f"it has an unknown section {min(unknown)!r}")
    model = registry.architecture_from_dict(table.get("model", {}))
    training = registry.parse_config_value(TrainingConfig, table.get("training", {}), "training")
    if training.tiles and not isinstance(model, TileConfig):
        raise ValueError('training.tiles needs model.kind = "tile"')
    if isinstance(model, TileConfig) and training.augment != Augmentation():
        raise ValueError("training.augment does not apply to tiles, which have their own")
    return Recipe(Path(name.removeprefix(PRETRAINED_PREFIX)).stem, model, training)


def _read_table(name: str, directory: Path) -> dict[str, Any]:
    shipped_name = name.removeprefix(PRETRAINED_PREFIX)
    is_shipped = shipped_name in list_recipes()
    path = RECIPES_DIRECTORY / f"{shipped_name}.toml" if is_shipped else directory / name
    if not path.is_file():
        raise PcwtError(f"{name}: no such recipe file; pcwt ships {', '.join(list_recipes())}")
    table = tomllib.loads(path.read_text("utf-8-sig"))
    if "extends" not in table:
        return table
    return _merge_tables(_read_table(str(table.pop("extends")), path.parent), table)


def _merge_tables(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merge_tables(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in overrides.items()
    }
