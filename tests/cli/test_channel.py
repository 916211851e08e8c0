import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from pcwt.cli import app
from pcwt.errors import PcwtError
from pcwt.files.symbols import read_symbols, write_symbols
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.symbols import ModelId, SymbolFile

SENT = SymbolFile(
    np.ones(4001, np.complex64),
    ModelId("small", "ab" * 32),
    NormalizationTransform((1.0, 2.0, 3.0), 4.0, "z"),
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_symbols(Path("tx.npy"), SENT)


def run_channel(arguments):
    return CliRunner().invoke(app, f"channel {arguments}")


def test_noises_add_even_with_the_same_seed():
    run_channel("tx.npy --snr 10 --seed 1")
    run_channel("rx.npy --snr 10 --seed 1")
    twice = read_symbols(Path("rx.rx.npy"))
    assert np.var(twice.symbols) == pytest.approx(0.2, rel=0.05)
    assert twice.noise_variance == pytest.approx(0.2)
    assert (twice.model, twice.placement) == (SENT.model, SENT.placement)


def test_options_reach_the_channel_and_pilots_are_reported():
    result = run_channel(
        "tx.npy --snr 9 --fading rician --mimo 2x4 --block 500 --pilots 3 --erasure .5"
    )
    assert "4001 symbols and 30 pilots" in result.stdout
    assert read_symbols(Path("rx.npy")).describe()["lost_symbols"] == pytest.approx(2000, abs=100)


def test_a_directory_gets_repeatable_separate_noise_despite_a_bad_file():
    for name in ("tx/a.npy", "tx/sub/b.npy"):
        write_symbols(Path(name), SENT)
    Path("tx/bad.npy").touch()
    result = run_channel("tx --snr 5 --seed 1")
    run_channel("tx --snr 5 --seed 1 -o again")
    assert result.exit_code != 0
    assert "bad.npy: the file is empty" in result.stderr
    assert np.array_equal(np.load("rx/sub/b.npy"), np.load("again/sub/b.npy"))
    assert abs(np.corrcoef(np.load("rx/a.npy"), np.load("rx/sub/b.npy"))[0, 1]) < 0.05


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("tx.npy --snr nan", "SNR"),
        ("tx.npy --snr 5 -o tx.npy", "input"),
        ("tx.npy --snr 5 -o tx.npy.json", "must end in .npy"),
        ("tx.npy --snr 5 --mimo two", "such as 2x4"),
        ("tx.npy --snr 5 --rician-k 3", "--fading rician"),
        ("tx.npy --snr 5 --channel rapp --erasure 0.1", "--channel excludes"),
        ("loud.npy --snr 5", "loud.npy: the symbols have mean power 4,"),
        (". --snr 5 --meta tx.npy.json", "one file"),
    ],
)
def test_bad_input_writes_nothing(arguments, cause):
    np.save("loud.npy", 2 * SENT.symbols)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    error = run_channel(arguments).exception
    assert isinstance(error, PcwtError)
    assert cause in str(error)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["awgn", "tdl-a", "rapp"])
def test_the_command_imports_no_slow_library(name):
    command = [sys.executable, "-X", "importtime", "-m", "pcwt", "channel", "tx.npy", "--snr", "5"]
    command += ["--channel", name]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split()[-1] for line in imports.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "scipy", "numba", "rich"}


def test_a_named_channel_equals_the_corresponding_options():
    run_channel("tx.npy --snr 9 --seed 0 -o a.npy --fading rayleigh --mimo 2x2")
    run_channel("tx.npy --snr 9 --seed 0 -o b.npy --channel rayleigh:antennas=2x2")
    assert np.array_equal(np.load("a.npy"), np.load("b.npy"))
    result = run_channel("tx.npy --snr 9 --channel tdl-c:delay_spread_ns=300")
    assert "TDL-C, 300 ns delay spread" in result.stdout
    assert len(np.unique(read_symbols(Path("rx.npy")).noise_variance.round(6))) == 72
