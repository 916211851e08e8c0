import pytest

from pcwt.cli.batch_jobs import plan_jobs
from pcwt.errors import PcwtError


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def plan_relative(source, output, new_suffix=".npy"):
    return {
        input_path.relative_to(source).as_posix(): output_path.relative_to(output).as_posix()
        for input_path, output_path in plan_jobs(source, output, [".ply", ".off"], new_suffix)
    }


def test_paths_and_stems_are_kept_and_metadata_files_are_ignored(tmp_path):
    create_files(
        tmp_path, "a.v2.ply", "x/b.OFF", "notes.txt", "._a.ply", "__MACOSX/c.ply", ".git/d.ply"
    )
    assert plan_relative(tmp_path, tmp_path) == {"a.v2.ply": "a.v2.npy", "x/b.OFF": "x/b.npy"}


def test_inputs_never_share_an_output(tmp_path):
    create_files(tmp_path, "A.ply", "a.off", "a.off.ply", "x/a.ply")
    assert plan_relative(tmp_path, tmp_path / "out") == {
        "A.ply": "A.ply.npy",
        "a.off": "a.off.npy",
        "a.off.ply": "a.off.ply.npy",
        "x/a.ply": "x/a.npy",
    }


def test_earlier_outputs_inside_the_directory_are_not_inputs(tmp_path):
    create_files(tmp_path, "a.ply", "out/a.ply")
    assert plan_relative(tmp_path, tmp_path / "out", ".ply") == {"a.ply": "a.ply"}


def test_an_output_never_replaces_an_input(tmp_path):
    create_files(tmp_path, "a.ply")
    for source in (tmp_path, tmp_path / "a.ply"):
        with pytest.raises(PcwtError, match=r"a\.ply"):
            plan_jobs(source, source, [".ply"], ".ply")


def test_one_file_goes_inside_an_existing_directory(tmp_path):
    create_files(tmp_path, "a.ply")
    assert plan_jobs(tmp_path / "a.ply", tmp_path, [], ".npy")[0][1] == tmp_path / "a.npy"


def test_missing_and_empty_directories_are_rejected(tmp_path):
    with pytest.raises(PcwtError, match="no such file"):
        plan_relative(tmp_path / "missing", tmp_path)
    with pytest.raises(PcwtError, match=r"no \.off, \.ply files"):
        plan_relative(tmp_path, tmp_path)
