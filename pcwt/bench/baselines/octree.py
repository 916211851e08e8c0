"""The octree codec for objects of 2,048 points, within a bit budget."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from pcwt.bench.baselines.separation import Encoding, SourceCodec
from pcwt.bench.samples import Sample
from pcwt.coding.octree import OctreeEntropyCoder, fit_prior
from pcwt.coding.voxels import (
    GRID_RESOLUTIONS,
    find_finest_resolutions,
    sample_cell_points,
    voxelize_points,
)
from pcwt.files.atomic import open_atomic
from pcwt.geometry.metrics import compute_point_to_point_metrics

TUNING_PATH = Path(__file__).with_name("octree.npz")
_CURVE_BITS = np.geomspace(8, 8192, 21).round().astype(int)


class OctreeCodec(SourceCodec):
    """`prior` is the entropy coder's table, and `curve` the mean CD at each of `_CURVE_BITS`."""

    name, description = "octree", "a context-coded octree"

    def __init__(self, prior: np.ndarray, curve: np.ndarray) -> None:
        self.prior, self._curve, self._entropy_coder = prior, curve, OctreeEntropyCoder(prior)

    @classmethod
    def load(cls) -> Self:
        with np.load(TUNING_PATH) as arrays:
            return cls(arrays["prior"], arrays["curve"])

    def save(self, path: Path) -> None:
        with open_atomic(path) as file:
            np.savez_compressed(file, prior=self.prior, curve=self._curve)

    @classmethod
    def fit(cls, clouds: np.ndarray, fallback: np.ndarray, rng: np.random.Generator) -> Self:
        """Fit both to `clouds` (count, N, 3). `fallback` is the output when no grid fits."""
        resolutions = rng.choice(GRID_RESOLUTIONS[:-6], len(clouds)).tolist()
        prior = fit_prior(
            (voxelize_points(cloud, resolution), resolution)
            for cloud, resolution in zip(clouds, resolutions, strict=True)
        )
        codec = cls(prior, np.zeros(len(_CURVE_BITS)))
        distances = [
            [
                compute_point_to_point_metrics(
                    cloud, fallback if bits is None else codec.decode(bits)
                )[0]
                for bits in codec.encode(cloud, _CURVE_BITS.tolist())
            ]
            for cloud in clouds[:64]
        ]
        return cls(prior, np.mean(distances, axis=0))

    def get_settings(self) -> dict[str, Any]:
        digest = hashlib.sha256(self.prior.tobytes() + self._curve.tobytes())
        return {"tuning_hash": digest.hexdigest()}

    def encode(self, points: np.ndarray, budgets: Sequence[int]) -> list[np.ndarray | None]:
        """For each budget, the bits of the finest grid that fits it, or None."""
        encode_grid = cache(
            lambda resolution: self._entropy_coder.encode(
                voxelize_points(points, resolution), resolution
            )
        )
        resolutions = find_finest_resolutions(
            lambda resolution: len(encode_grid(resolution)), budgets
        )
        return [
            None if resolution is None else encode_grid(resolution) for resolution in resolutions
        ]

    def encode_sample(self, sample: Sample, budgets: Sequence[int]) -> list[Encoding | None]:
        messages = self.encode(sample.points, budgets)
        return [None if bits is None else Encoding(bits, self.decode(bits)) for bits in messages]

    def decode(self, bits: np.ndarray) -> np.ndarray:
        return sample_cell_points(*self._entropy_coder.decode(bits))

    def estimate_cd(self, bit_count: int) -> float:
        """The mean CD on the training shapes with `bit_count` bits; the fallback's with 0."""
        return float(
            np.exp(np.interp(np.log1p(bit_count), np.log1p(_CURVE_BITS), np.log(self._curve)))
        )
