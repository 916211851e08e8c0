import json

import numpy as np
import pytest
from typer.testing import CliRunner

from pcwt.cli import app
from pcwt.errors import PcwtError
from pcwt.files.symbols import write_symbols
from pcwt.symbols import SymbolFile


def run_info(*arguments):
    return CliRunner().invoke(app, ["info", *map(str, arguments)], catch_exceptions=False).stdout


def test_a_mesh(tmp_path):
    path = tmp_path / "a.off"
    path.write_text("OFF\n4 1 0\n0 0 5\n2 0 5\n0 3 5\nnan 0 0\n3 0 1 2\n")
    metadata = json.loads(run_info(path, "--json"))
    expected = {"kind": "mesh", "count": 3, "area": 3, "dropped": 1, "bbox_max": [2, 3, 5]}
    assert {key: metadata[key] for key in expected} == expected
    assert "bbox_min   0 0 5" in run_info(path)


def test_several_clouds(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, [np.eye(3), 2 * np.eye(3)])
    assert "cloud 0 of 2" in run_info(path)
    assert json.loads(run_info(path, "--json", "--index", 1))["bbox_max"] == [2, 2, 2]


def test_a_complex_array_is_symbols_only_with_unit_power_or_a_sidecar(tmp_path):
    path, symbols = tmp_path / "a.npy", np.full(8, 1j, np.complex64)
    np.save(path, symbols)
    assert json.loads(run_info(path, "--json"))["n"] == 16
    np.save(path, 2 * symbols)
    with pytest.raises(PcwtError, match=r"a\.npy: is not a point cloud.*power 4 "):
        run_info(path)
    write_symbols(path, SymbolFile(2 * symbols), force=True)
    assert json.loads(run_info(path, "--json"))["power"] == 4


@pytest.mark.parametrize("model", ["default", "mine.safetensors"])
def test_a_model_is_listed_one_key_per_line(monkeypatch, model):
    monkeypatch.setattr(
        "pcwt.model_store.describe_model", lambda name: {"name": name, "files": [{"n": 16}]}
    )
    assert run_info(model).splitlines() == [f"name       {model}", "files.0.n  16"]
