"""`pcwt train` with a small tile network."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from pcwt.datasets import find_shapes
from pcwt.errors import PcwtError
from pcwt.model_store import MODELS_DIRECTORY, WeightFile
from pcwt.nn.models.serialization import load_weights
from pcwt.training.jobs import create_jobs
from pcwt.training.loading import TrainingDataLoader
from pcwt.training.recipe import load_recipes
from pcwt.training.trainer import Trainer

TINY_RECIPE = """
extends = "tile"
[model]
n_max = 32
block_width = 8
token_width = 32
local_width = 2
global_width = 16
encoder_stages = 1
decoder_stages = 1
encoder_convolutions = 0
decoder_convolutions = 0
[training]
epochs = 3
batch = 4
learning_rate = 0.05
tiles = { scenes = 2, tiles_per_scene = 4, reuse = 2 }
"""


@pytest.fixture
def train(cli, create_terrain, monkeypatch):
    """Runs `train` on a directory with one scan."""
    size = {"scenes": 2, "tiles_per_scene": 2}
    monkeypatch.setattr("pcwt.training.tiles.data._CPU_VALIDATION_SIZE", size)
    Path("tiny.toml").write_text(TINY_RECIPE)
    Path("scans").mkdir()
    np.save("scans/a.npy", create_terrain(4000))
    return lambda options: cli(f"train scans --device cpu {options}")


def read_log(model):
    return np.genfromtxt(f"{model}.log.csv", delimiter=",", names=True)


def test_an_interrupted_run_on_one_scan_resumes_exactly(train, create_terrain, monkeypatch):
    Path("scans/broken.ply").write_text("ply")
    assert "1 of 2 shapes were skipped" in train("--recipe tiny.toml -o complete").stderr

    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("pcwt.training.loop._CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(Trainer, "step", lambda s, i, p: step(s, i, p) if i < 6 else 1 / 0)
        train("--recipe tiny.toml -o resumed")
    np.save("scans/b.npy", create_terrain(100))
    with pytest.raises(PcwtError, match="shapes differed"):
        train("--recipe tiny.toml -o resumed --resume")
    Path("scans/b.npy").unlink()
    train("--recipe tiny.toml -o resumed --resume")
    columns = ["step", "validation_cd", "orthogonality"]
    assert read_log("resumed")[columns].tolist() == read_log("complete")[columns].tolist()
    expected, actual = (load_weights(WeightFile(Path(name))) for name in ("complete", "resumed"))
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_repeated_steps_fit_one_batch(train):
    ((system, recipe),) = create_jobs("tiny.toml")
    loader = TrainingDataLoader(find_shapes("scans", "train"), torch.device("cpu"))
    trainer = Trainer(system, recipe.training, loader.load_data(recipe.training))
    distances = [trainer.step(0, 0.1) for _ in range(40)]
    assert min(distances) < 0.3 * distances[0]


def test_the_batch_size_is_limited_only_on_a_cpu(train):
    Path("large.toml").write_text('extends = "tiny.toml"\ntraining = { batch = 512 }')
    (job,) = create_jobs("large.toml")
    jobs = [job.adapt_to_device(torch.device(name)) for name in ("cpu", "cuda")]
    assert [job.recipe.training.batch for job in jobs] == [64, 512]


def test_two_processes_train_on_tiles(train, torchrun):
    Path("short.toml").write_text('extends = "tiny.toml"\ntraining = { epochs = 1 }')
    result = torchrun("train scans --recipe short.toml -o a --device cpu")
    assert result.returncode == 0, result.stderr
    log = read_log("a")
    assert log["step"][-1] == 4
    assert log["orthogonality"][-1] < 0.5 * log["orthogonality"][0]


def test_micro_batches_give_the_gradient_of_the_whole_batch(train, monkeypatch):
    monkeypatch.setattr("pcwt.nn.ops.precision.has_fast_bfloat16", lambda device: False)
    loader, results = TrainingDataLoader(find_shapes("scans", "train"), torch.device("cpu")), []
    for micro_batch_size in (2, 5):
        ((system, recipe),) = create_jobs("tiny.toml")
        config = replace(recipe.training, batch=5, beta=0.01)
        data = loader.load_data(config)
        data.micro_batch_size = micro_batch_size
        distance = Trainer(system, config, data).step(0, 0.0)
        results.append((distance, torch.cat([p.grad.flatten() for p in system.parameters()])))
    (distance, gradient), (expected_distance, expected_gradient) = results
    assert distance == pytest.approx(expected_distance, rel=1e-3)
    assert (gradient - expected_gradient).norm() < 0.01 * expected_gradient.norm()


def test_fine_tuning_selects_the_tile_file_or_the_object_files(train):
    train("--recipe tiny.toml --minutes 1e-9 -o model/tile.safetensors")
    shutil.copy(MODELS_DIRECTORY / "paper-small" / "n16.safetensors", "model")

    def list_selected(**arguments):
        return [job.recipe.is_for_tiles for job in create_jobs(**arguments)]

    assert list_selected(init="model") == [False]
    assert list_selected(init="model", recipe="paper-small") == [False]
    assert list_selected(init="model", recipe="tile") == [True]
    assert list_selected(init="model", n=8000) == [True]
    assert list_selected(init="default") == [False, False]
    assert list_selected(init="model/tile.safetensors") == [True]
    with pytest.raises(PcwtError, match="has no tile file"):
        create_jobs("tile", init="paper-small")
    with pytest.raises(PcwtError, match="has no object file"):
        create_jobs("paper-small", init="model/tile.safetensors")

    assert create_jobs("tiny.toml", init="model")[0].recipe.training.learning_rate == 0.05
    train("--init model --recipe tile --minutes 1e-9 -o tuned.safetensors")
    assert WeightFile(Path("tuned.safetensors")).header["training"]["learning_rate"] < 1e-3


def test_the_n_of_a_scan_does_not_change_the_n_of_its_tiles(train):
    assert create_jobs("tiny.toml", 8000)[0].recipe == load_recipes("tiny.toml")[0]
    with pytest.raises(PcwtError, match="supports n=16"):
        create_jobs("tiny.toml", 16)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "paper"\n[training.tiles]\nreuse = 2', "needs model.kind"),
        ('extends = "tile"\n[training.augment]\nmirror = 0.5', "does not apply to tiles"),
        ('extends = "tile"\n[training.tiles]\nscenes = 0', "tiles.scenes is 0"),
    ],
)
def test_invalid_tile_settings_are_rejected(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(PcwtError, match=cause):
        load_recipes(str(tmp_path / "a.toml"))
