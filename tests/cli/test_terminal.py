import os
import subprocess
import sys

import numpy as np
import pytest

from pcwt.cli.terminal import substitute_flags


def run_channel(directory, source, encoding):
    command = [sys.executable, "-m", "pcwt", "channel", source, "--snr", "5"]
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True)


def test_a_name_that_stdout_cannot_encode_is_escaped(tmp_path):
    np.save(tmp_path / "椅子.npy", np.ones(8, complex))
    result = run_channel(tmp_path, "椅子.npy", "cp1252")
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(rb"\u6905\u5b50.rx.npy: ")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids such names")
def test_control_characters_in_names_are_escaped_in_results_and_errors(tmp_path):
    (tmp_path / "tx").mkdir()
    np.save(tmp_path / "tx" / "good\x1b[2J\n.npy", np.ones(8, complex))
    (tmp_path / "tx" / "bad\x1b[2J\r.npy").touch()
    result = run_channel(tmp_path, "tx", "utf-8")
    assert rb"good\x1b[2J\n.npy" in result.stdout
    assert rb"bad\x1b[2J\r.npy" in result.stderr
    assert run_channel(tmp_path, "a\x07", "utf-8").stderr.startswith(rb"error: a\x07: ")


def test_parameters_in_backticks_become_flags():
    message = 'pass `model`, `force=True` or `device="cpu"`, not `unknown` or model'
    expected = "pass --model, --force or --device cpu, not `unknown` or model"
    assert substitute_flags(message) == expected
