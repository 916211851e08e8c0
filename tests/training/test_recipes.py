from dataclasses import replace

import pytest
import torch

from pcwt import model_store
from pcwt.errors import PcwtError
from pcwt.nn.models.base import System
from pcwt.nn.models.serialization import load_weights
from pcwt.training.cloud_data import CloudData
from pcwt.training.jobs import create_jobs
from pcwt.training.recipe import list_recipes, load_recipes
from pcwt.training.trainer import Trainer


@pytest.mark.parametrize(
    "name", [name for name in list_recipes() if name not in ("default", "tile")]
)
def test_every_recipe_gives_every_weight_a_gradient(name, chair):
    (recipe,) = load_recipes(name)
    system, clouds = System(recipe.model), torch.from_numpy(chair) * torch.rand(3, 1, 3)
    config = replace(recipe.training, batch=2)
    trainer = Trainer(system, config, CloudData(clouds, config))
    assert 0 < trainer.step(0, 0.5) < 10
    assert [name for name, weight in system.named_parameters() if weight.grad is None] == []


def test_the_paper_recipe_is_the_published_one():
    (recipe,) = load_recipes("paper")
    training = recipe.training
    assert (training.optimiser, training.epochs, training.beta) == ("adamw", 200, 1)
    rates = [training.get_learning_rate(epoch / 200) for epoch in (5, 10, 105, 200)]
    assert rates == pytest.approx([1.5e-4, 3e-4, 1.5e-4, 0])
    assert training.channel.snr_db == (0, 10)


def test_each_ablation_changes_one_setting():
    (full,), (no_orthogonality,), (no_folding,) = map(
        load_recipes, ["paper-small", "no-orthogonality", "no-folding"]
    )
    assert (no_orthogonality.model, no_orthogonality.training) == (
        full.model,
        replace(full.training, beta=0),
    )
    assert (no_folding.model, no_folding.training) == (
        replace(full.model, folding=False),
        full.training,
    )


@pytest.mark.parametrize("name", model_store.list_pretrained_models())
def test_a_shipped_model_was_trained_by_its_recipe(name):
    for file in model_store.open_model(name).files:
        if file.is_tile_model:
            assert load_weights(file).architecture == load_recipes("tile")[0].model
            continue
        ((system, recipe),) = create_jobs(name, file.supported_n.start)
        assert load_weights(file).architecture == system.architecture
        assert file.header["training"]["learning_rate"] == recipe.training.learning_rate
        run = file.header["run"]
        if name == "sept-small":  # It is matched in training time, not in epochs.
            reference_run = (
                model_store.open_model("paper-small")
                .get_weight_file(file.supported_n.start)
                .header["run"]
            )
            assert run["core_minutes"] == pytest.approx(reference_run["core_minutes"], rel=0.2)
        else:
            assert run["epochs"] == pytest.approx(recipe.training.epochs, rel=0.01)


@pytest.mark.parametrize("init", [None, "default"])
def test_the_allocation_correction_learns_from_the_first_step_only_when_fine_tuning(init, chair):
    ((system, recipe),) = create_jobs(n=42, snr_db=5, init=init)
    clouds = torch.from_numpy(chair) * torch.rand(8, 1, 3)
    config = replace(recipe.training, batch=8)
    Trainer(system, config, CloudData(clouds, config)).step(0, 0.0)
    assert system.receiver.folding.allocation_correction.weight.grad.any() == bool(init)


def test_an_snr_fixes_the_channel():
    ((_, recipe),) = create_jobs("default", 200, snr_db=3)
    assert (recipe.training.channel.snr_db, recipe.training.channel.wide_snr) == ((3, 3), 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[training]\nepoch = 3", "no setting 'epoch'"),
        ("[training]\nepochs = 'many'", "epochs is 'many'"),
        (
            "[training]\noptimiser = 'sgd'",
            "optimiser is 'sgd', but should be 'adamw', .* or 'soap'",
        ),
        ("[model]\nn_max = 18", "supports one n"),
        ("[modle]\nn_max = 18", "unknown section"),
        ("[model", "Expected"),
    ],
)
def test_a_bad_recipe_is_rejected_by_name(tmp_path, text, cause):
    path = tmp_path / "mine.toml"
    path.write_text(f'extends = "paper-small"\n{text}')
    with pytest.raises(PcwtError, match=f"mine.toml.*{cause}"):
        load_recipes(str(path))


@pytest.mark.parametrize(
    ("base", "table", "setting"),
    [
        ("paper-small", "training", "learning_rate = -1"),
        ("paper-small", "training", "learning_rate = inf"),
        ("paper-small", "training", "weight_decay = nan"),
        ("paper-small", "training", "epochs = true"),
        ("paper-small", "training", "epochs = 2024-01-01"),
        ("paper-small", "training", "batch = 1"),
        ("paper-small", "training", "warm_up = 1"),
        ("paper-small", "training", "beta = -1"),
        ("paper-small", "training", "seed = -1"),
        ("paper-small", "training", "plain_finish = 78"),
        ("paper-small", "training.channel", "fading = 7"),
        ("paper-small", "training.channel", "snr_db = [10, 0]"),
        ("paper-small", "training.channel", "snr_db = [5]"),
        ("paper-small", "training.channel", "snr_db = [0, inf]"),
        ("paper-small", "training.channel", "usual_n = [15]"),
        ("paper-small", "training.augment", "mirror = 50"),
        ("paper-small", "training.augment", "stretch = -0.1"),
        ("paper-small", "model", "kind = ['paper']"),
        ("paper-small", "model", "hidden = 0"),
        ("paper-small", "model", "hidden = 1000000000"),
        ("paper-small", "model", "centres = 0"),
        ("paper-small", "model.encoder", "heads = 5"),
        ("paper-small", "model.encoder", "patch_points = 5000"),
        ("paper-small", "model.encoder", "drop_path = 2"),
        ("sept-small", "model", "radii = [0.2]"),
        ("sept-small", "model", "radii = [0.2, -1]"),
        ("sept-small", "model", "attention_neighbours = [6, 64]"),
        ("default-small-n", "model", "prototypes = -1"),
        ("default-small-n", "model", "n_max = 4096"),
    ],
)
def test_an_out_of_range_setting_is_rejected_by_name(tmp_path, base, table, setting):
    path = tmp_path / "mine.toml"
    path.write_text(f'extends = "{base}"\n[{table}]\n{setting}')
    with pytest.raises(PcwtError, match=f"not a usable recipe: .*{setting.split()[0]}"):
        load_recipes(str(path))


@pytest.mark.parametrize("name", model_store.list_pretrained_models())
def test_the_training_settings_of_every_shipped_file_are_valid(name):
    for file in model_store.open_model(name).files:
        (job,) = create_jobs(init=name, n=file.supported_n.start)
        assert job.recipe.is_for_tiles == file.is_tile_model
        assert 0 < job.recipe.training.learning_rate <= 1e-3


def test_a_name_that_is_both_shipped_and_a_local_file_is_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "paper").write_text('extends = "paper"\ntraining = { epochs = 7 }')
    with pytest.raises(PcwtError, match=r"\./paper .* shipped:paper"):
        load_recipes("paper")
    recipes = [load_recipes(name)[0] for name in ("./paper", "shipped:paper")]
    assert [(r.name, r.training.epochs) for r in recipes] == [("paper", 7), ("paper", 200)]
