import subprocess
import sys

import pytest

from pcwt.errors import PcwtError
from pcwt.files.locking import lock_output


def test_a_lock_excludes_other_processes_until_its_holder_is_killed(tmp_path):
    code = (
        "import sys, pathlib; from pcwt.files.locking import lock_output\n"
        "with lock_output(pathlib.Path(sys.argv[1])): print('locked', flush=True); input()"
    )
    command = [sys.executable, "-c", code, tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"locked"
        with pytest.raises(PcwtError, match="another pcwt run"), lock_output(tmp_path / "out"):
            pass
        holder.kill()
    with lock_output(tmp_path / "out"):
        pass
    assert not list(tmp_path.iterdir())


def test_directories_created_for_a_lock_are_removed(tmp_path):
    with lock_output(tmp_path / "a" / "b", is_directory=True):
        assert (tmp_path / "a" / "b").is_dir()
    assert not list(tmp_path.iterdir())
