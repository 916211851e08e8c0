import numpy as np
import pytest

from pcwt.errors import PcwtError
from pcwt.files.shapes import read_shape


@pytest.fixture
def points():
    return np.random.default_rng(0).integers(-400, 400, (30, 3)) / 8


@pytest.fixture
def read(tmp_path):
    """Read a file with this name and content, which is text, bytes or an array."""

    def read(name, content, index=None):
        path = tmp_path / name
        if isinstance(content, np.ndarray):
            np.save(path, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_shape(path, index)

    return read


@pytest.fixture
def read_error(read):
    """The one-line message that such a file is rejected with, checked to name the file."""

    def read_error(name, content, index=None):
        with pytest.raises(PcwtError) as error_info:
            read(name, content, index)
        path, _, cause = str(error_info.value).partition(": ")
        assert path.endswith(name)
        assert "\n" not in cause
        return cause

    return read_error
