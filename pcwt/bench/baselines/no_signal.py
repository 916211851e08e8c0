"""The baseline that transmits nothing and always outputs the fallback cloud."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pcwt.bench.method import Method, OperatingPoint, Reconstructions
from pcwt.bench.samples import Sample
from pcwt.geometry.matching import find_nearest_indices
from pcwt.geometry.sampling import INPUT_POINT_COUNT

_BATCH_SIZE = 16


class NoSignal(Method):
    name, kind = "no-signal", "floor"
    summary = "One fixed cloud, fitted to ModelNet40's training split. Nothing is sent."

    def get_settings(self, operating_point: OperatingPoint) -> dict[str, Any]:
        return {}

    def transmit_samples(
        self, samples: Sequence[Sample], operating_points: Sequence[OperatingPoint]
    ) -> Iterator[Reconstructions]:
        return ([None] * len(samples) for _ in operating_points)


def fit_fallback_cloud(clouds: np.ndarray, step_count: int, rng: np.random.Generator) -> np.ndarray:
    """The cloud (2048, 3) that minimizes the mean CD to `clouds` (count, 2048, 3).

    Each step moves every point towards the mean of its nearest-neighbor matches, in both
    directions, over a random batch. That mean is the minimizer for fixed matches.
    """
    fitted = rng.normal(0, 0.25, (INPUT_POINT_COUNT, 3)).astype(np.float32)
    for step in range(step_count):
        sums, counts = np.zeros((INPUT_POINT_COUNT, 3)), np.zeros((INPUT_POINT_COUNT, 1))
        for cloud in clouds[rng.integers(len(clouds), size=_BATCH_SIZE)]:
            sums += cloud[find_nearest_indices(fitted, cloud)]
            counts += 1
            nearest_indices = find_nearest_indices(cloud, fitted)
            np.add.at(sums, nearest_indices, cloud)
            np.add.at(counts, nearest_indices, 1)
        fitted += 0.5 * (1 - step / step_count) * (sums / counts - fitted)
    return fitted
