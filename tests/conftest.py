import os
import runpy
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from pcwt.cli import app
from pcwt.files.shapes import read_shape, write_cloud
from pcwt.geometry.sampling import prepare_cloud


def pytest_configure(config):
    """Workers inherit this environment. With a thread for every core, they would contend."""
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _isolate_seed_and_cache(tmp_path_factory, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def chair_file(repository):
    return repository / "examples" / "chair.ply"


@pytest.fixture(scope="session")
def chair(chair_file):
    """The example chair as 2,048 points in normalized coordinates."""
    return prepare_cloud(read_shape(chair_file)).points


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command line in an empty directory. Invalid input raises PcwtError."""
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line, catch_exceptions=False)


@pytest.fixture
def limit_file_size():
    """A context manager in which writes past `byte_count` fail, as they do on a full disk."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def apply_limit(byte_count):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return apply_limit


@pytest.fixture
def torchrun(cli):
    """Runs a command line in two processes over loopback. Rank 1 first runs `rank_1_setup_code`."""
    if sys.platform != "linux":
        pytest.skip("names Linux's loopback interface")
    loopback = "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"

    def run(line, rank_1_setup_code=""):
        Path("start.py").write_text(
            "import os\nfrom pcwt.cli import main\n"
            f"if os.environ['RANK'] == '1': exec({rank_1_setup_code!r})\nmain()"
        )
        command = f"-m torch.distributed.run --nproc-per-node 2 {loopback} start.py {line}"
        return subprocess.run(
            [sys.executable, *shlex.split(command)],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


@pytest.fixture(scope="session")
def cones(tmp_path_factory):
    """A directory of 20 cones of different proportions."""
    directory, rng = tmp_path_factory.mktemp("cones"), np.random.default_rng(0)
    for index in range(20):
        angle, height = rng.uniform(0, 2 * np.pi, 2048), np.sqrt(rng.random(2048))
        points = np.column_stack([height * np.cos(angle), height * np.sin(angle), height])
        write_cloud(directory / f"{index}.ply", points * rng.uniform(0.3, 1, 3))
    return directory


@pytest.fixture
def run_script(repository, monkeypatch, capsys):
    """Runs a script as `python PATH` would in the repository, and returns its standard output."""

    def run(path, *arguments):
        monkeypatch.syspath_prepend((repository / path).parent)
        monkeypatch.setattr(sys, "argv", [path, *map(str, arguments)])
        runpy.run_path(str(repository / path), run_name="__main__")
        return capsys.readouterr().out

    return run
