"""The start of a run: a recipe with the caller's overrides, and the initial weights."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from pcwt import model_store
from pcwt.channels.registry import parse_channel
from pcwt.errors import PcwtError
from pcwt.nn.models.base import System
from pcwt.nn.models.paper.model import PaperTransmitter
from pcwt.nn.models.registry import architecture_from_stored_dict, parse_config_value
from pcwt.nn.models.serialization import load_weights
from pcwt.symbols import SNR_LIMIT_DB, check_n
from pcwt.training.point_bert_checkpoint import load_point_bert
from pcwt.training.recipe import Recipe, TrainingConfig, load_recipes
from pcwt.training.tiles.config import TileSampling

_FINE_TUNING_LR_SCALE = 0.1
_FINE_TUNING_WARMUP_FRACTION = 0.1
_FINE_TUNING_MAX_BATCH_SIZE = 192
_PREFERRED_N_PROBABILITY = 0.7
_SHIPPED_TILE_RECIPE = f"{model_store.PRETRAINED_PREFIX}tile"
_TILE_FINE_TUNING_MAX_LR, _TILE_FINE_TUNING_MAX_BATCH_SIZE = 1e-4, 32
_TILE_FINE_TUNING_BUFFER = {"scenes": 64, "tiles_per_scene": 64, "reuse": 4}


class TrainingJob(NamedTuple):
    """What one weight file is trained from."""

    system: System
    recipe: Recipe

    def adapt_to_device(self, device: torch.device) -> "TrainingJob":
        """Return the job with its batch size limited to `max_cpu_batch`, on a CPU."""
        config = self.recipe.training
        if device.type == "cpu" and config.max_cpu_batch is not None:
            config = replace(config, batch=min(config.batch, config.max_cpu_batch))
        return self._replace(recipe=replace(self.recipe, training=config))


def create_jobs(
    recipe: str | None = None,
    n: int | None = None,
    snr_db: float | None = None,
    init: str | None = None,
    point_bert: Path | None = None,
    channel: str | None = None,
) -> list[TrainingJob]:
    """Return one job for each weight file to train; with `n`, only the one that supports it.

    With `init`, the architecture and initial weights are that model's. Without `recipe`, or with
    the shipped "tile", so are the training settings, at a lower learning rate and with a batch
    size that suits a CPU. `channel` is a specification NAME[:key=value,...].
    """
    if n is not None:
        check_n(n)
    if snr_db is not None and not abs(snr_db) <= SNR_LIMIT_DB:
        raise PcwtError(f"the SNR must be within ±{SNR_LIMIT_DB} dB; got {snr_db}")
    if channel is not None:
        parse_channel(channel)
    jobs = _create_from_pretrained(init, recipe, n) if init else _create_from_scratch(recipe, n)
    if point_bert is not None:
        for job in jobs:
            _initialize_encoder(job, point_bert)
    return [job._replace(recipe=_override_channel(job.recipe, n, snr_db, channel)) for job in jobs]


def _create_from_scratch(recipe_name: str | None, n: int | None) -> list[TrainingJob]:
    recipes, jobs = load_recipes(recipe_name or model_store.DEFAULT_MODEL), []
    for recipe in recipes if n is None else [_select_recipe(recipes, n)]:
        torch.manual_seed(recipe.training.seed)
        jobs.append(TrainingJob(System(recipe.model), recipe))
    return jobs


def _create_from_pretrained(init: str, recipe_name: str | None, n: int | None) -> list[TrainingJob]:
    recipes, jobs = load_recipes(recipe_name) if recipe_name else [], []
    for file in _select_files(model_store.open_model(init), recipes, n):
        system = load_weights(file)
        if recipes and recipe_name not in ("tile", _SHIPPED_TILE_RECIPE):
            matching = [recipe for recipe in recipes if recipe.is_for_tiles == file.is_tile_model]
            config = _select_recipe(matching, file.supported_n.start).training
        elif file.is_tile_model:
            config = _adapt_for_tile_fine_tuning(_read_training_config(file))
        else:
            config = _adapt_for_fine_tuning(_read_training_config(file))
        # A trained allocation correction degrades if the features change while it is frozen.
        config = replace(config, hedge_by=0.0)
        recipe = Recipe(f"{Path(init).stem}, fine-tuned", system.architecture, config)
        jobs.append(TrainingJob(system, recipe))
    return jobs


def _select_files(
    model: model_store.Model, recipes: Sequence[Recipe], n: int | None
) -> list[model_store.WeightFile]:
    """The files to fine-tune. Without `recipes` and `n`, a tile file only if there is no other."""
    files = list(model.files) if n is None else [model.get_weight_file(n)]
    if not recipes:
        return [file for file in files if not file.is_tile_model] or files
    tile_flags = {recipe.is_for_tiles for recipe in recipes}
    if matching := [file for file in files if file.is_tile_model in tile_flags]:
        return matching
    kind = "tile" if recipes[0].is_for_tiles else "object"
    raise PcwtError(
        f"{recipes[0].name}: is a recipe for {kind} models, but {model.name} has no {kind} file"
        + ("" if n is None else f" for n={n}")
    )


def _select_recipe(recipes: Sequence[Recipe], n: int) -> Recipe:
    """The last of `recipes` that supports `n`. A recipe for a single n is changed to `n`."""
    for recipe in reversed(recipes):
        if not recipe.model.supports_variable_n:
            return replace(recipe, model=replace(recipe.model, n_min=n, n_max=n))
        n_range = (
            model_store.TILED_N
            if recipe.is_for_tiles
            else range(recipe.model.n_min, recipe.model.n_max + 1)
        )
        if n in n_range:
            return recipe
    raise PcwtError(f"{recipes[0].name}: does not train a model that supports n={n}")


def _adapt_for_fine_tuning(config: TrainingConfig) -> TrainingConfig:
    return replace(
        config,
        learning_rate=_FINE_TUNING_LR_SCALE * config.learning_rate,
        warm_up=_FINE_TUNING_WARMUP_FRACTION,
        batch=min(config.batch, _FINE_TUNING_MAX_BATCH_SIZE),
    )


def _adapt_for_tile_fine_tuning(config: TrainingConfig) -> TrainingConfig:
    return replace(
        config,
        epochs=1,
        learning_rate=min(config.learning_rate, _TILE_FINE_TUNING_MAX_LR),
        warm_up=_FINE_TUNING_WARMUP_FRACTION,
        batch=min(config.batch, _TILE_FINE_TUNING_MAX_BATCH_SIZE),
        tiles=replace(config.tiles or TileSampling(), **_TILE_FINE_TUNING_BUFFER),
    )


def _read_training_config(file: model_store.WeightFile) -> TrainingConfig:
    if file.is_tile_model and not file.header.get("training"):
        return load_recipes(_SHIPPED_TILE_RECIPE)[0].training
    try:
        table = file.header.get("training") or _find_pretrained_settings(file)
        return parse_config_value(TrainingConfig, table, "training")
    except ValueError as error:
        raise PcwtError(
            f"{file.path}: has invalid training settings ({error}); name a recipe to use"
        ) from None


def _find_pretrained_settings(file: model_store.WeightFile) -> dict[str, Any]:
    """The training settings of the only pretrained file with the architecture of `file`."""
    architecture = architecture_from_stored_dict(file.header["model"])
    candidates = [
        pretrained.header["training"]
        for name in model_store.list_pretrained_models()
        for pretrained in model_store.open_model(name).files
        if architecture_from_stored_dict(pretrained.header["model"]) == architecture
    ]
    if len(candidates) != 1:
        raise PcwtError(f"{file.path}: records no training settings; name a recipe to use")
    return candidates[0]


def _initialize_encoder(job: TrainingJob, point_bert: Path) -> None:
    if not isinstance(job.system.transmitter, PaperTransmitter):
        raise PcwtError(f'{job.recipe.name} has no Point-BERT encoder; use `recipe="paper"`')
    load_point_bert(job.system.transmitter.point_bert, point_bert)


def _override_channel(
    recipe: Recipe, n: int | None, snr_db: float | None, specification: str | None
) -> Recipe:
    channel = recipe.training.channel
    if n is not None and recipe.model.supports_variable_n and not recipe.is_for_tiles:
        channel = replace(channel, usual_n=(n,), at_usual_n=_PREFERRED_N_PROBABILITY)
    if snr_db is not None:
        channel = replace(channel, snr_db=(snr_db, snr_db), wide_snr=0.0)
    if specification is not None:
        channel = replace(channel, model=specification)
    return replace(recipe, training=replace(recipe.training, channel=channel))
