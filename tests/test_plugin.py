"""examples/plugin, installed into a temporary directory and used as docs/plugins.md describes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import pcwt
from pcwt.nn import System
from pcwt.nn.models.paper.model import PaperConfig
from pcwt.training.recipe import load_recipes


@pytest.fixture(scope="session")
def site_directory(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(repository / "examples" / "plugin", directory / "source")
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    command = [sys.executable, "-m", "pip", "install", *options, "--target", "site", source]
    subprocess.run(command, cwd=directory, check=True)
    return directory / "site"


@pytest.fixture
def plugin(site_directory, repository, cli, cones, monkeypatch):
    """Makes the plug-in visible here and in child processes, and copies its inputs here."""
    monkeypatch.syspath_prepend(site_directory)
    monkeypatch.setenv("PYTHONPATH", str(site_directory), prepend=os.pathsep)
    shutil.copytree(repository / "examples" / "plugin", "examples/plugin")
    shutil.copy(repository / "examples" / "chair.ply", "examples")
    shutil.copytree(cones, "modelnet40")


@pytest.fixture
def system(plugin):
    return System(load_recipes("examples/plugin/example.toml")[0].model).eval()


def test_the_documented_commands_lead_to_a_figure(plugin, repository, cli):
    page = (repository / "docs" / "plugins.md").read_text("utf-8")
    for line in re.findall(r"^pcwt (.*)", page, re.MULTILINE):
        result = cli(shlex.split(line))
        assert result.exit_code == 0, result.stderr
    log = np.genfromtxt("example.safetensors.log.csv", delimiter=",", names=True)
    assert log["validation_cd"].min() < 0.9 * log["validation_cd"][0]
    results = Path("results/results.json").read_text()
    assert "PhaseNoiseChannel" in results
    assert any("example" in row["method"] and row["cd"] > 0 for row in json.loads(results)["rows"])
    assert Path(re.findall(r"`(results/\S+\.png)`", page)[0]).read_bytes().startswith(b"\x89PNG")
    assert len(pcwt.read_shape("out.ply").points) == 2048


def test_it_trains_and_is_scored_under_torchrun(plugin, torchrun):
    for line in (
        "train modelnet40 --recipe examples/plugin/example.toml --minutes 1e-9 -o a.safetensors",
        "bench modelnet40 --model a.safetensors -n 16 --snr 5 --effort fast --limit 2 -o results",
    ):
        result = torchrun(f"{line} --channel example --device cpu")
        assert result.returncode == 0, result.stderr
    rows = json.loads(Path("results/results.json").read_text())["rows"]
    (row,) = [row for row in rows if row["method"] == "a"]
    assert 0 < row["cd"] < 10


def test_workers_give_the_same_scores_as_one_process(system, cones, cli):
    pcwt.save_system("a.safetensors", system)
    for name in "abc":  # Two workers need at least four batches of shapes.
        shutil.copytree(cones, f"shapes/{name}")
    line = "bench shapes --model a.safetensors --channel example -n 16 --snr 5 --effort fast --up z"
    parallel, serial = (cli(f"{line} --workers {count}").stdout for count in (2, 1))
    assert parallel == serial
    assert re.search(r"^a +fast +16 +5 +\d", parallel, re.MULTILINE)


def test_a_saved_system_keeps_its_kind_and_its_outputs(system, chair):
    pcwt.save_system("a.safetensors", system)
    loaded, points = pcwt.load_system("a.safetensors"), torch.from_numpy(chair)[None]
    assert loaded.architecture == system.architecture
    expected = system.transmitter(points, 16)
    torch.testing.assert_close(loaded.transmitter(points, 16), expected, atol=0.01, rtol=0)
    assert b"pcwt_example" not in Path("a.safetensors").read_bytes()


def test_a_missing_plugin_is_named(system, site_directory):
    pcwt.save_system("missing.safetensors", system)
    sys.path.remove(str(site_directory))
    with pytest.raises(pcwt.PcwtError, match=r"kind 'example'; install the plug-in.*pcwt\.models"):
        pcwt.load_system("missing.safetensors")
    with pytest.raises(pcwt.PcwtError, match=r"kind is 'example'.*install the plug-in"):
        load_recipes("examples/plugin/example.toml")


@pytest.mark.parametrize(
    ("target", "cause"), [("pcwt_absent:Model", "failed to load"), ("math:pi", "is not a")]
)
def test_a_broken_plugin_is_named_and_does_not_affect_others(system, target, cause, tmp_path):
    metadata = tmp_path / "site" / "broken-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[pcwt.models]\nbroken = {target}\n")
    sys.path.insert(0, str(metadata.parent))
    Path("broken.toml").write_text('model = { kind = "broken" }')
    with pytest.raises(pcwt.PcwtError, match=f"plug-in broken .* {cause}"):
        load_recipes("broken.toml")
    pcwt.save_system("b.safetensors", system)
    assert pcwt.load_system("b.safetensors").architecture == system.architecture


def test_an_unregistered_architecture_is_not_saved(tmp_path):
    @dataclass(frozen=True)
    class Unregistered(PaperConfig):
        def build_networks(self):
            return torch.nn.Identity(), torch.nn.Identity()

    with pytest.raises(pcwt.PcwtError, match="Unregistered is not a registered model kind"):
        pcwt.save_system(tmp_path / "a.safetensors", System(Unregistered(2, 2)))
    assert not list(tmp_path.iterdir())


def test_the_channel_reports_its_error_variance(plugin):
    symbols = np.full(50_000, 1j)
    channel = pcwt.create_channel("example:std_rad=0.5", 10)
    received, variance = channel.apply(symbols, np.random.default_rng(0))
    assert received.mean() == pytest.approx(1j, abs=0.01)
    assert np.mean(abs(received - symbols) ** 2) == pytest.approx(variance[0], rel=0.03)
