import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pcwt import model_store
from pcwt.errors import PcwtError
from pcwt.nn.models.serialization import load_weights
from pcwt.training.trainer import Trainer

TINY_RECIPE = """
extends = "paper-small"
model = { hidden = 32, pool_width = 16, folding_width = 8, encoder = { depth = 1, patches = 8 } }
training = { epochs = 10, batch = 4, learning_rate = 0.01 }
"""


@pytest.fixture
def train(cli, cones):
    Path("tiny.toml").write_text(TINY_RECIPE)
    return lambda options: cli(f"train '{cones}' --recipe tiny.toml {options}")


@pytest.fixture
def interrupt_at(train, monkeypatch):
    """Trains until step `failing_index` raises. Returns a live list of the steps started."""

    def run(failing_index, options):
        step, steps = Trainer.step, []

        def failing_step(self, index, progress):
            steps.append(index)
            if len(steps) == failing_index + 1:
                raise MemoryError
            return step(self, index, progress)

        monkeypatch.setattr("pcwt.training.loop._CHECKPOINT_INTERVAL_SECONDS", 0)
        monkeypatch.setattr(Trainer, "step", failing_step)
        with pytest.raises(MemoryError):
            train(options)
        return steps

    return run


def read_log(model):
    return np.genfromtxt(f"{model}.log.csv", delimiter=",", names=True)


def test_a_trained_model_learns_and_supports_its_n(train, cli, cones):
    assert "minutes left" in train("-n 8 -o a.safetensors").stderr
    log = read_log("a.safetensors")
    assert log["validation_cd"][-1] < 0.3 * log["validation_cd"][0]
    assert log["orthogonality"][-1] < 0.7 * log["orthogonality"][0]
    assert json.loads(cli("info a.safetensors --json").stdout)["serves"] == "n=8"
    cli(f"encode '{cones}/0.ply' -n 8 --model a.safetensors --effort fast")
    assert cli("decode tx.npy").stdout == "out.ply: 2048 points\n"


def test_compiling_is_rejected_on_a_cpu(train):
    with pytest.raises(PcwtError, match="needs a CUDA device"):
        train("-o a.safetensors --compile --device cpu")
    assert not list(Path().glob("a.*"))


def test_a_slow_first_step_is_outside_the_time_budget(train, monkeypatch):
    step, clock = Trainer.step, [1000.0]

    def timed_step(self, index, progress):
        clock[0] += 1 if index else 600
        return step(self, index, progress)

    monkeypatch.setattr(Trainer, "step", timed_step)
    fake = SimpleNamespace(monotonic=lambda: clock[0], process_time=lambda: 0.0)
    monkeypatch.setattr("pcwt.training.loop.time", fake)
    train("-o a.safetensors --minutes 0.1")
    assert read_log("a.safetensors")["step"][-1] == 7


def test_slow_validation_takes_at_most_a_tenth_of_the_time_budget(train, monkeypatch):
    clock = [1000.0]

    def advance_clock(seconds):
        clock[0] += seconds
        return 1.0

    monkeypatch.setattr(Trainer, "step", lambda *_: advance_clock(1))
    monkeypatch.setattr(Trainer, "validate", lambda *_: advance_clock(5))
    fake_time = SimpleNamespace(monotonic=lambda: clock[0], process_time=lambda: 0.0)
    monkeypatch.setattr("pcwt.training.loop.time", fake_time)
    train("-o a.safetensors --minutes 2")
    assert read_log("a.safetensors")["step"].tolist() == [0, 51, 96, 111]


def test_a_checkpoint_without_newer_settings_resumes(train, interrupt_at):
    """Checkpoints of pcwt 0.1.0 lack these keys."""
    steps = interrupt_at(38, "-o a")
    checkpoint = torch.load("a.checkpoint")
    del checkpoint["recipe"]["training"]["tf32"], checkpoint["state"]["next_validation_seconds"]
    torch.save(checkpoint, "a.checkpoint")
    train("-o a --resume")
    assert steps[39:] == [38, 39]


def test_a_resumed_run_equals_an_uninterrupted_one(train, interrupt_at):
    train("-o complete.safetensors")
    steps = interrupt_at(17, "-o resumed.safetensors")
    assert not Path("resumed.safetensors").exists()
    with pytest.raises(PcwtError, match="add --resume"):
        train("-o resumed.safetensors")
    with pytest.raises(PcwtError, match="recipe differed"):
        train("-o resumed.safetensors --resume --snr 3")
    train("-o resumed.safetensors --resume")
    assert steps == [*range(18), *range(17, 40)]
    complete, resumed = (
        model_store.WeightFile(Path(f"{name}.safetensors")) for name in ("complete", "resumed")
    )
    torch.testing.assert_close(
        load_weights(resumed).state_dict(), load_weights(complete).state_dict()
    )
    assert not list(Path().glob("*.checkpoint"))


def test_two_processes_converge_as_one_does_and_resume_its_run(
    train, torchrun, cones, interrupt_at
):
    train("-o one.safetensors")
    interrupt_at(3, "-o two.safetensors")
    initial_log = read_log("two.safetensors")
    result = torchrun(
        f"train '{cones}' --recipe tiny.toml -o two.safetensors --resume --device cpu"
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("validation CD went") == 1
    one, two = (read_log(f"{name}.safetensors") for name in ("one", "two"))
    assert two["minutes"][: len(initial_log)].tolist() == initial_log["minutes"].tolist()
    assert two["step"].tolist() == one["step"].tolist()
    assert two["validation_cd"].min() < 0.3 * two["validation_cd"][0]
    assert two["validation_cd"].min() < 1.5 * one["validation_cd"].min()
    assert not list(Path().glob("*.checkpoint"))


def test_no_gloo_thread_remains_at_exit(torchrun, train, cones):
    result = torchrun(
        f"train '{cones}' --recipe tiny.toml --minutes 1e-9 -o a.safetensors --device cpu",
        "import atexit; atexit.register(os.system, f'cat /proc/{os.getpid()}/task/*/comm > list')",
    )
    assert result.returncode == 0, result.stderr
    threads = Path("list").read_text()
    assert threads
    assert "gloo" not in threads


def test_a_time_budget_replaces_the_epochs(train):
    train("--minutes 1e-9 -o a.safetensors")
    assert read_log("a.safetensors")["step"][-1] == 1


def test_fine_tuning_the_default_writes_a_directory_with_a_lower_cd(cli, cones):
    Path("short.toml").write_text(
        'extends = "default-large-n"\n[training]\nepochs = 6\nbatch = 8\nlearning_rate = 3e-4\n'
        "[training.augment]\ngenerated = 0.0\nrotated = 0.0"
    )
    Path("any.toml").write_text('extends = "short.toml"\nmodel = { n_min = 8 }')
    cli(f"train '{cones}' --init default --recipe any.toml -o mine")
    model = model_store.open_model("mine")
    assert model.object_n == model_store.open_model("default").object_n
    scores = read_log(model.files[0].path)["validation_cd"]
    assert scores.min() < 0.95 * scores[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-n 7 -o a", "even"),
        ("--snr nan -o a", "SNR"),
        ("--minutes 0 -o a", "positive"),
        ("--resume -o a", "no checkpoint"),
        ("--device quantum -o a", "no device"),
        ("-o tiny.toml", "replace the input"),
    ],
)
def test_bad_options_write_nothing(train, options, cause):
    with pytest.raises(PcwtError, match=cause):
        train(options)
    assert list(Path().iterdir()) == [Path("tiny.toml")]


@pytest.mark.parametrize("name", ["notes.txt", "notes.txt.log.csv"])
def test_a_users_file_is_not_replaced(train, name):
    Path(name).write_text("mine")
    with pytest.raises(PcwtError, match=f"{name}: exists.*--force"):
        train("-o notes.txt")
    assert Path(name).read_text() == "mine"


def test_a_finished_model_is_replaced_only_with_force(train):
    train("--minutes 1e-9 -o a")
    first = Path("a").read_bytes()
    with pytest.raises(PcwtError, match="stored symbols may depend"):
        train("--minutes 1e-9 -o a -n 8")
    assert Path("a").read_bytes() == first
    train("--minutes 1e-9 -o a -n 8 --force")
    assert model_store.open_model("a").object_n == [8]


def test_a_second_run_on_one_output_is_rejected(train, monkeypatch):
    step = Trainer.step

    def start_second_run(self, index, progress):
        with pytest.raises(PcwtError, match="another pcwt run"):
            train("-o a --resume --force")
        return step(self, index, progress)

    monkeypatch.setattr(Trainer, "step", start_second_run)
    assert train("--minutes 1e-9 -o a").exit_code == 0


def test_a_model_directory_resumes_after_a_finished_part_and_drops_old_parts(
    cli, cones, interrupt_at
):
    for n in (8, 10, 12):
        Path(f"n{n}.toml").write_text(
            TINY_RECIPE.replace("{ hidden", f"{{ n_min = {n}, n_max = {n}, hidden")
        )
    Path("first.toml").write_text('parts = ["n8.toml", "n10.toml"]')
    Path("second.toml").write_text('parts = ["n8.toml", "n12.toml"]')
    options = "--minutes 1e-9 -o mine --recipe"
    interrupt_at(1, f"{options} first.toml")
    finished_part = Path("mine/n8-8.safetensors").read_bytes()
    cli(f"train '{cones}' {options} first.toml --resume")
    assert Path("mine/n8-8.safetensors").read_bytes() == finished_part
    cli(f"train '{cones}' {options} second.toml --force")
    assert model_store.open_model("mine").object_n == [8, 12]


def test_a_full_disk_gives_one_error(train, limit_file_size):
    with limit_file_size(10_000), pytest.raises(PcwtError, match="checkpoint: cannot be written"):
        train("-o a")
