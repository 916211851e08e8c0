import json
import re
import shlex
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

PLACEMENT = NormalizationTransform((500_000.25, 5_400_000.5, 312.0), 2.0, "y")


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, count in {"tx.npy": 8, "tx/a.npy": 500, "tx/b/c.npy": 8}.items():
        symbols = np.exp(1j * np.arange(count) ** 2)
        write_symbols(Path(name), SymbolFile(symbols, ModelId("small", "ab" * 32), PLACEMENT))


def pcwt(arguments):
    return CliRunner().invoke(app, arguments)


def list_outputs():
    return sorted(path.name for path in Path().glob("rx*.npy"))


def test_one_cloud_crosses_with_its_sidecar_at_the_rate_in_the_metadata():
    report = pcwt("modulate tx.npy --samples-per-symbol 6").stdout
    for expected in (
        "payload             8 symbols",
        "PAPR",
        "occupied bandwidth",
        "overhead dominates",
    ):
        assert expected in report
    assert pcwt("demodulate burst.sigmf-meta").exit_code == 0
    assert list_outputs() == ["rx.npy"]
    file = read_symbols(Path("rx.npy"))
    np.testing.assert_allclose(file.symbols, np.load("tx.npy"), atol=0.02)
    assert (file.model, file.placement) == (ModelId(None, "abababab"), PLACEMENT)


def test_a_directory_crosses_in_order_despite_a_bad_file():
    Path("tx/bad.npy").touch()
    result = pcwt("modulate tx")
    assert result.exit_code != 0
    assert "bad.npy" in result.stderr
    Path("burst.sigmf-data").rename("raw.cf32")
    pcwt("demodulate raw.cf32")
    assert {name: len(np.load(name)) for name in list_outputs()} == {"rx.0.npy": 500, "rx.1.npy": 8}


def test_a_lost_burst_is_reported_and_the_whole_one_is_written():
    pcwt("modulate tx.npy")
    np.tile(np.fromfile("burst.sigmf-data", "<c8"), 2)[:-500].tofile("cut.cf32")
    result = pcwt("demodulate cut.cf32")
    assert result.exit_code != 0
    assert "cut off by the end" in result.stderr
    assert list_outputs() == ["rx.npy"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("modulate tx.npy -o tx.npy", "must end in .sigmf-meta"),
        ("modulate tx.npy --samples-per-symbol 0", "samples.per.symbol"),
        ("modulate tx.npy --sample-rate nan", "sample.rate"),
        ("demodulate tone.cf32", "tone.cf32: no burst at 4 samples per symbol; found a tone"),
        ("demodulate tone.cf32 --symbol-rate 5e5", "--symbol-rate needs --sample-rate"),
        ("demodulate tone.cf32 --max-frequency-offset 50000", "fraction of the symbol rate"),
        ("demodulate -", "pass --format"),
        ("modulate tx.npy -o play.cs8 --format cu8", "contradicts --format cu8"),
        ("modulate tx.npy -o tx.npy --format cu8 --force", "would replace the input"),
        ("modulate tx.npy --pad -1", "--pad must be"),
        ("demodulate tone.cf32 --samples-per-symbol 0", "2 to 256"),
        ("demodulate tone.cf32 -o tone.cf32", "must end in .npy"),
    ],
)
def test_bad_input_writes_nothing(arguments, cause):
    np.exp(1j * np.arange(9000)).astype("<c8").tofile("tone.cf32")
    before = set(Path().iterdir())
    error = pcwt(arguments).exception
    assert isinstance(error, PcwtError)
    assert re.search(cause, str(error))
    assert set(Path().iterdir()) == before


def test_neither_command_imports_torch():
    script = """
import sys
from pcwt.cli import app
app(["modulate", "tx.npy"], standalone_mode=False)
app(["demodulate", "burst.sigmf-meta"], standalone_mode=False)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert list_outputs() == ["rx.npy"]


def test_a_directory_goes_out_in_natural_order():
    for name, count in {"f10": 12, "f2": 10}.items():
        write_symbols(Path(f"frames/{name}.npy"), SymbolFile(np.ones(count, complex)))
    pcwt("modulate frames")
    pcwt("demodulate burst.sigmf-meta")
    assert [len(np.load(name)) for name in list_outputs()] == [10, 12]


def test_padding_and_gaps_are_silent_and_annotated():
    pcwt("modulate tx --snr 10 --frames-per-burst 1 --pad 0.01 --gap 0.002 --format cs16")
    first, second = json.loads(Path("burst.sigmf-meta").read_text())["annotations"]
    samples = np.fromfile("burst.sigmf-data", "<i4")
    assert first["core:sample_start"] == 10_000
    assert second["core:sample_start"] == 10_000 + first["core:sample_count"] + 2000
    assert len(samples) == second["core:sample_start"] + second["core:sample_count"] + 10_000
    assert not samples[:10_000].any() and not samples[-10_000:].any()
    assert pcwt("demodulate burst.sigmf-meta").stdout.count("frame") == 2


def test_the_two_commands_share_a_pipe_at_a_fractional_rate():
    link = "--format cu8 --sample-rate 2.4e6 --symbol-rate 5e5"
    command = f"{shlex.quote(sys.executable)} -m pcwt"
    line = f"{command} modulate tx {link} -o - | {command} demodulate - {link}"
    process = subprocess.run(line, shell=True, capture_output=True, text=True, check=True)
    assert "PAPR" in process.stderr
    assert list_outputs() == ["rx.0.npy", "rx.1.npy"]
    np.testing.assert_allclose(np.load("rx.0.npy"), np.load("tx/a.npy"), atol=0.04)
