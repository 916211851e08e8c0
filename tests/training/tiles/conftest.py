import numpy as np
import pytest


@pytest.fixture
def create_terrain():
    """Returns a function from a point count to a shuffled height field, 100 by 50 units."""

    def create(point_count, seed=0):
        x, y = np.random.default_rng(seed).uniform(0, (100, 50), (point_count, 2)).T
        return np.column_stack([x, y, 3 * np.sin(x / 5) * np.cos(y / 7)])

    return create


@pytest.fixture(autouse=True)
def _use_small_scenes(monkeypatch):
    for module in ("scenes", "sources"):
        monkeypatch.setattr(f"pcwt.training.tiles.{module}.MAX_SCENE_POINT_COUNT", 5000)
    monkeypatch.setattr("pcwt.training.tiles.scenes._ROOM_SURFACE_POINT_COUNT", 20_000)
