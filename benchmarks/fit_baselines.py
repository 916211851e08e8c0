"""Fit the parameters of the classical baselines: the fallback cloud and the octree's tables.

    python benchmarks/fit_baselines.py modelnet40/ fitted/

It reads only the training split. The shipped copies of the two files that it writes are
models/no-signal.npy and pcwt/bench/baselines/octree.npz.
"""

import argparse
from pathlib import Path

import numpy as np

from pcwt.bench.baselines.no_signal import fit_fallback_cloud
from pcwt.bench.baselines.octree import TUNING_PATH, OctreeCodec
from pcwt.bench.samples import SampleLoader
from pcwt.datasets import find_shapes
from pcwt.files.atomic import open_atomic
from pcwt.model_store import FALLBACK_CLOUD_PATH

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("input_directory", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--shapes", type=int, default=2000, help="how many shapes to draw")
parser.add_argument("--steps", type=int, default=200, help="steps of fitting the cloud")
arguments = parser.parse_args()

rng = np.random.default_rng(0)
entries = find_shapes(arguments.input_directory, "train")
entries = [entries[index] for index in rng.permutation(len(entries))[: arguments.shapes]]
upright = np.stack([SampleLoader(entry.up).load(entry).cloud.points for entry in entries])
cloud = fit_fallback_cloud(upright, arguments.steps, rng)
with open_atomic(arguments.output / FALLBACK_CLOUD_PATH.name) as file:
    np.save(file, cloud.astype(np.float16))

# Rotated copies prevent the prior from overfitting to axis-aligned surfaces.
rotated = [SampleLoader(rotate=True).load(entry).cloud.points for entry in entries[::4]]
OctreeCodec.fit(np.stack([*upright, *rotated]), cloud, rng).save(
    arguments.output / TUNING_PATH.name
)
print(f"{arguments.output}: wrote {FALLBACK_CLOUD_PATH.name} and {TUNING_PATH.name}")
