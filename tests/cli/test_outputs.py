"""No command replaces a user's file, or leaves an earlier run's output among its own."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pcwt.errors import PcwtError
from pcwt.files.locking import lock_output

FAST = "--effort fast --up z"


@pytest.fixture(autouse=True)
def _input_directories(cli, cones):
    for index, name in enumerate(["monday/a", "monday/b", "monday/sub/c", "tuesday/d"]):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(cones / f"{index}.ply", f"{name}.ply")


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def list_names(directory, pattern="*"):
    paths = Path(directory).rglob(pattern)
    return sorted(path.relative_to(directory).as_posix() for path in paths if path.is_file())


@pytest.mark.parametrize(
    ("command", "user_file"),
    [
        ("decode tx.npy", "out.ply"),
        ("decode tx.npy -o out.laz", "out.laz"),
        ("decode tx.npy --picture out.png", "out.png"),
        ("compare monday/a.ply monday/b.ply --picture out.svg", "out.svg"),
        (f"encode monday/a.ply -o . {FAST}", "a.npy"),
        (f"encode monday -o sent {FAST}", "sent/sub/c.npy"),
        ("channel tx.npy --snr 5", "rx.npy.json"),
        ("modulate tx.npy -o other", "other.sigmf-data"),
        ("demodulate burst.sigmf-meta", "rx.npy"),
        (f"simulate monday/a.ply --snr 5 -o out.ply {FAST}", "out.ply"),
        (f"simulate monday/a.ply --snr 5 -o out.ply --picture out.png {FAST}", "out.png"),
    ],
)
def test_a_users_file_needs_force_and_an_earlier_output_does_not(cli, command, user_file):
    cli(f"encode monday/a.ply {FAST}")
    cli("modulate tx.npy")
    Path(user_file).parent.mkdir(parents=True, exist_ok=True)
    Path(user_file).write_text("mine")
    before = read_files()
    with pytest.raises(PcwtError, match=f"{user_file}: exists.*--force"):
        cli(command)
    assert read_files() == before
    assert cli(f"{command} --force").exit_code == 0
    assert Path(user_file).read_bytes() != b"mine"
    assert cli(command).exit_code == 0


def test_decoding_never_replaces_originals_even_if_write_cloud_saved_them(cli):
    cli(f"encode monday {FAST}")
    before = read_files()
    with pytest.raises(PcwtError, match=r"a\.ply: exists"):
        cli("decode tx -o monday")
    assert read_files() == before


def test_each_directory_holds_only_the_last_run_and_the_users_files(cli):
    for source in ("monday", "tuesday"):
        cli(f"encode {source} {FAST}")
        cli("channel tx --snr 5")
        cli("decode rx")
        shutil.copy("monday/a.ply", "out/mine.ply")
    assert list_names("tx") == list_names("rx") == ["d.npy", "d.npy.json"]
    assert list_names("out") == ["d.ply", "mine.ply"]


def test_an_edited_output_is_not_removed(cli):
    cli(f"encode monday {FAST}")
    np.save("tx/a.npy", 2 * np.load("tx/a.npy"))
    cli(f"encode tuesday {FAST}")
    assert list_names("tx", "*.npy") == ["a.npy", "d.npy"]


def test_a_failed_file_leaves_no_earlier_output_and_a_failed_run_removes_nothing(cli):
    cli(f"encode monday {FAST}")
    for name in ("monday/b.ply", "tuesday/d.ply", "tuesday/e.ply"):
        Path(name).write_text("ply\n")
    with pytest.raises(PcwtError, match="2 of 2 files failed"):
        cli(f"encode tuesday {FAST}")
    assert list_names("tx", "*.npy") == ["a.npy", "b.npy", "sub/c.npy"]
    with pytest.raises(PcwtError, match="1 of 3 files failed"):
        cli(f"encode monday {FAST}")
    assert list_names("tx", "*.npy") == ["a.npy", "sub/c.npy"]


def test_outputs_that_were_written_separately_are_neither_mixed_in_nor_silently_removed(cli):
    cli(f"encode monday/a.ply -o tx/single.npy {FAST}")
    cli(f"encode tuesday -o tx/archive {FAST}")
    before = read_files()
    with pytest.raises(PcwtError, match="output of another run"):
        cli(f"encode tuesday {FAST}")
    assert read_files() == before
    cli(f"encode tuesday {FAST} --force")
    assert list_names("tx", "*.npy") == ["archive/d.npy", "d.npy"]


def test_inputs_inside_the_output_directory_are_not_stale(cli):
    cli(f"encode tuesday -o data/tx {FAST}")
    cli("channel data/tx --snr 5 -o data")
    assert list_names("data", "*.npy") == ["d.npy", "tx/d.npy"]


def test_demodulate_leaves_only_the_last_captures_clouds(cli):
    cli(f"encode monday {FAST}")
    cli("channel tx/a.npy --snr 5 -o rx.5.npy")
    cli("modulate tx -o three")
    cli("modulate tx/a.npy -o one")
    Path("tx/b.npy").unlink()
    cli("modulate tx -o two")
    for capture, expected in [
        ("one", {"rx.npy"}),
        ("three", {"rx.0.npy", "rx.1.npy", "rx.2.npy"}),
        ("two", {"rx.0.npy", "rx.1.npy"}),
        ("one", {"rx.npy"}),
    ]:
        cli(f"demodulate {capture}.sigmf-meta")
        assert {path.name.removesuffix(".json") for path in Path().glob("rx*")} == {
            *expected,
            "rx.5.npy",
        }


def test_a_second_run_on_one_directory_is_rejected(cli):
    with (
        lock_output(Path("tx"), is_directory=True),
        pytest.raises(PcwtError, match="another pcwt run"),
    ):
        cli(f"encode monday {FAST} --force")
