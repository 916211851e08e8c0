import os
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

from pcwt.cli import COMMANDS


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_has_an_example(cli, command):
    assert f"Example: pcwt {command}" in cli(f"{command} --help").stdout


def test_the_help_lists_every_summary_in_full(cli):
    help_text = " ".join(cli("--help").stdout.split())
    for command in COMMANDS:
        docstring = import_module(f"pcwt.cli.{command}").run_command.__doc__
        summary = " ".join(docstring.partition("\n\n")[0].split())
        assert f"{command} {summary}" in help_text


def test_the_version_is_that_of_the_package(cli, repository):
    project = tomllib.loads((repository / "pyproject.toml").read_text("utf-8"))["project"]
    result = cli("--version")
    assert (result.exit_code, result.stdout) == (0, f"pcwt {project['version']}\n")


def run_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process


@pytest.mark.parametrize(
    ("line", "unneeded"),
    [
        ("--help", {"numpy", "rich"}),
        ("channel tx.npy --snr 5", {"torch", "numba", "scipy", "rich"}),
        ("decode tx.npy", {"numba", "scipy", "matplotlib", "trimesh"}),
    ],
)
def test_a_command_imports_only_what_it_needs(cli, chair_file, line, unneeded):
    cli(["encode", str(chair_file), "--effort", "fast", "--up", "z"])
    report = run_python("-X", "importtime", "-m", "pcwt", *line.split()).stderr
    imported = {row.rpartition("|")[2].strip() for row in report.splitlines()}
    assert "typer" in imported
    assert not imported & unneeded


def test_redrawing_results_does_not_import_torch(repository, tmp_path):
    results = repository / "tests" / "reference" / "bench"
    process = run_python(
        "-X", "importtime", "-m", "pcwt", "bench", results, "--redraw", "-o", tmp_path
    )
    imported = {row.rpartition("|")[2].strip() for row in process.stderr.splitlines()}
    assert "matplotlib" in imported
    assert "torch" not in imported


@pytest.fixture
def read_only_install(repository, tmp_path, monkeypatch):
    """A copy with a regular file as `__pycache__`, which stops even root writing there."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    shutil.copytree(repository / "pcwt", "pcwt", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(repository / "models" / "default", "models/default")
    for module in list(Path("pcwt").rglob("__init__.py")):
        module.with_name("__pycache__").touch()


def test_a_read_only_install_compiles_only_in_its_first_run(read_only_install, chair_file):
    def get_cache_log(line):
        return run_python("-m", "pcwt", *line.split(), chair_file, NUMBA_DEBUG_CACHE="1").stdout

    assert "data saved" in get_cache_log("encode")
    second_log = get_cache_log("simulate -n 200 --snr 5 --points 500")
    assert "data loaded" in second_log
    assert "data saved" not in second_log


def test_it_works_where_no_cache_can_be_written(read_only_install, chair_file):
    unwritable_directory = str(Path("pcwt/geometry/__pycache__").absolute())
    for line in (["encode", chair_file, "--effort", "fast", "--up", "z"], ["modulate", "tx.npy"]):
        assert (
            "8 symbols"
            in run_python(
                "-m", "pcwt", *line, HOME=unwritable_directory, XDG_CACHE_HOME=unwritable_directory
            ).stdout
        )
