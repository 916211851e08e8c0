from dataclasses import asdict

import numpy as np
import pytest

from pcwt.datasets import DatasetEntry, load_entry, loading

TRIANGLE = "OFF\n3 1 0\n0 0 0\n{0} 0 0\n0 {0} 0\n3 0 1 2\n"


@pytest.fixture
def entry(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "a.off").write_text(TRIANGLE.format(1))
    return DatasetEntry("a.off", "", tmp_path / "a.off")


def test_a_sampled_mesh_is_read_from_the_cache(entry, monkeypatch):
    first = load_entry(entry, "y")
    monkeypatch.delattr(loading, "read_shape")
    np.testing.assert_equal(asdict(load_entry(entry, "y")), asdict(first))
    assert load_entry(entry).placement.up == "z"


def test_a_changed_file_invalidates_its_cache_entry(entry):
    scale = load_entry(entry).placement.scale
    entry.path.write_text(TRIANGLE.format(2))
    assert load_entry(entry).placement.scale == pytest.approx(2 * scale)


def test_a_damaged_cache_is_ignored(entry, tmp_path):
    first = load_entry(entry)
    (cache_path,) = (tmp_path / "cache").rglob("*.npz")
    content = cache_path.read_bytes()
    for damaged in (b"", content[:999], content[:999] + b"flip" + content[1003:]):
        cache_path.write_bytes(damaged)
        np.testing.assert_array_equal(load_entry(entry).points, first.points)


def test_a_cache_that_cannot_be_written_is_ignored(entry, tmp_path):
    (tmp_path / "cache").write_text("a file instead of a directory")
    assert load_entry(entry).point_count == 2048
