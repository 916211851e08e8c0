import numpy as np
import pytest

from pcwt.bench.samples import Sample
from pcwt.files.shapes import write_cloud
from pcwt.geometry.sampling import prepare_cloud
from pcwt.geometry.shape import Shape


@pytest.fixture(scope="session")
def make_ellipsoid():
    def make_ellipsoid(*radii, name="shape", seed=0):
        directions = np.random.default_rng(seed).normal(size=(2048, 3))
        points = radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        return Sample(name, prepare_cloud(Shape(points)), 0)

    return make_ellipsoid


@pytest.fixture(scope="session")
def scan_directory(tmp_path_factory):
    """A wavy sheet of 12,000 points at a UTM offset, with colors and two outliers."""
    x, y = np.random.default_rng(0).random((2, 12_000))
    z = 0.1 * np.sin(5 * x) * np.cos(4 * y)
    z[:2] = 9, -7
    points = 20 * np.column_stack([x, y, z]) + [500_000, 4_000_000, 30]
    directory = tmp_path_factory.mktemp("scans")
    write_cloud(directory / "sheet.ply", Shape(points, colors=np.column_stack([x, y, 1 - x])))
    return directory
