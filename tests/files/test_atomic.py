import subprocess
import sys

import numpy as np
import pytest

from pcwt.errors import PcwtError
from pcwt.files.atomic import check_outputs_differ_from_inputs, open_atomic


@pytest.fixture
def existing_output(tmp_path):
    path = tmp_path / "out.npy"
    path.write_bytes(b"old")
    return path


def test_an_output_appears_only_when_complete(tmp_path):
    path = tmp_path / "new" / "directory" / "out"
    with open_atomic(path) as stream:
        stream.write(b"new")
        assert not path.exists()
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"new"]


def test_a_full_disk_leaves_the_old_output_and_its_companion_unwritten(
    existing_output, limit_file_size
):
    with (
        limit_file_size(150),
        pytest.raises(PcwtError, match="cannot be written"),
        open_atomic(existing_output) as stream,
        open_atomic(existing_output.with_suffix(".json")),
    ):
        np.save(stream, np.ones(50))
    assert [file.read_bytes() for file in existing_output.parent.iterdir()] == [b"old"]


def test_a_kill_leaves_the_old_output(existing_output):
    code = (
        "import sys; from pcwt.files.atomic import open_atomic\n"
        "with open_atomic(sys.argv[1]) as stream:\n"
        "    stream.write(b'new'); print('writing', flush=True); input()"
    )
    command = [sys.executable, "-c", code, existing_output]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline().strip() == b"writing"
        writer.kill()
    assert existing_output.read_bytes() == b"old"


def test_unwritable_targets_are_named(existing_output):
    for target in (existing_output.parent, existing_output / "below"):
        with pytest.raises(PcwtError, match="cannot be written") as error_info, open_atomic(target):
            pass
        assert str(error_info.value).startswith(str(target))


def test_an_input_is_never_replaced_under_any_name(existing_output):
    symbolic_link, hard_link = existing_output.with_name("soft"), existing_output.with_name("hard")
    symbolic_link.symlink_to(existing_output)
    hard_link.hardlink_to(existing_output)
    for output in (
        existing_output,
        symbolic_link,
        hard_link,
        existing_output.parent / "absent" / ".." / existing_output.name,
    ):
        with pytest.raises(PcwtError, match="would replace the input"):
            check_outputs_differ_from_inputs([existing_output], [output])
    check_outputs_differ_from_inputs([existing_output], [existing_output.with_name("other")])
