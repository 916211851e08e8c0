"""Ablates the default recipe, with one short training run for each change.

python benchmarks/measure_design.py modelnet40/ --part large --epochs 3

Scores are CD x 1000 on the validation shapes, in one forward pass.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch
from markdown_table import print_header, print_row
from scipy.spatial.transform import Rotation

from pcwt.datasets import find_shapes, load_entry
from pcwt.nn.models.base import System
from pcwt.training.augmentation import Augmentation
from pcwt.training.cloud_data import CloudData, split_validation
from pcwt.training.recipe import load_recipes
from pcwt.training.trainer import Trainer

SMALL_RECIPE, LARGE_RECIPE = load_recipes("default")
(PAPER_RECIPE,) = load_recipes("paper-small")
UPRIGHT_AUGMENTATION = replace(
    LARGE_RECIPE.training.augment, generated=0, parts=0, mixtures=0, bent=0, rotated=0
)
LARGE_ABLATIONS = {
    "None": (LARGE_RECIPE.model, {}),
    "AdamW in place of SOAP": (LARGE_RECIPE.model, {"optimiser": "adamw"}),
    "Plain mean CD (`loss_power = 1`)": (LARGE_RECIPE.model, {"loss_power": 1}),
    "The pool not kept orthogonal": (LARGE_RECIPE.model, {"orthogonalise": False}),
    "No mixing between regions": (
        replace(LARGE_RECIPE.model, encoder_mixers=0, decoder_mixers=0),
        {},
    ),
    "Upright ModelNet shapes only": (LARGE_RECIPE.model, {"augment": UPRIGHT_AUGMENTATION}),
    "The paper's networks, for n=200 alone": (
        replace(PAPER_RECIPE.model, n_min=200, n_max=200),
        {"orthogonalise": False, "beta": 1, "augment": Augmentation()},
    ),
}
SMALL_ABLATIONS = {
    "None": (SMALL_RECIPE.model, {}),
    "No mixture prior": (replace(SMALL_RECIPE.model, prototypes=0), {}),
    "No free-point decoder": (replace(SMALL_RECIPE.model, scatter_modes=0), {}),
    "No CutMix": (
        SMALL_RECIPE.model,
        {"augment": replace(SMALL_RECIPE.training.augment, spliced=0)},
    ),
}
SMALL_N_TRIAL_COUNT = 8


def train_model(model, config, clouds):
    torch.manual_seed(0)
    trainer = Trainer(System(model), config, CloudData(clouds, config))
    start_time = time.process_time()
    for step in range(trainer.step_count):
        trainer.step(step, step / trainer.step_count)
    return trainer, f"{(time.process_time() - start_time) / 60:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory")
    parser.add_argument("--part", choices=["small", "large"], default="large")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    entries = find_shapes(options.directory, "train")
    clouds = torch.from_numpy(np.stack([load_entry(entry).points for entry in entries]))
    validation = clouds[split_validation(len(clouds))[1]]
    if options.part == "small":
        recipe, ablations = SMALL_RECIPE, SMALL_ABLATIONS
        shapes = validation.repeat(SMALL_N_TRIAL_COUNT, 1, 1)
        trials = {f"n=16, {snr_db} dB": (shapes, 16, snr_db) for snr_db in (0, 5, 10)}
    else:
        rotations = Rotation.random(len(validation), np.random.default_rng(0)).as_matrix()
        rotated = validation @ torch.tensor(rotations, dtype=torch.float32)
        recipe, ablations = LARGE_RECIPE, LARGE_ABLATIONS
        trials = {"n=200, 5 dB": (validation, 200, 5), "n=1,024, 5 dB, rotated": (rotated, 1024, 5)}
    short_config = replace(recipe.training, epochs=options.epochs, batch=96, warm_up=0.05)

    print_header("Change", "Core-minutes", *trials)
    for name, (model, changes) in ablations.items():
        trainer, minutes = train_model(model, replace(short_config, **changes), clouds)
        scores = [
            f"{1000 * trainer.validate(shapes, n, snr_db):.2f}" if n <= model.n_max else ""
            for shapes, n, snr_db in trials.values()
        ]
        print_row(name, minutes, *scores)


if __name__ == "__main__":
    main()
