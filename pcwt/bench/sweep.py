"""Scoring every shape with every method at every operating point."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from itertools import groupby, zip_longest
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset

from pcwt.bench.method import Method, OperatingPoint
from pcwt.bench.samples import Reconstruction, Sample, SampleLoader, ScanLoader, get_points
from pcwt.bench.saved_clouds import CloudWriter
from pcwt.bench.score_cache import ScoreCache
from pcwt.bench.scoring import Scorer
from pcwt.datasets import DatasetEntry
from pcwt.errors import PcwtError
from pcwt.geometry.shape import Shape
from pcwt.model_store import load_fallback_cloud
from pcwt.process_group import ProcessGroup

# Increment this whenever a method would score differently with the same settings.
SCORES_VERSION = 1
BATCH_SIZE = 16


@dataclass(frozen=True)
class Trial:
    """One method at one operating point, which is one row of the results."""

    method: Method
    operating_point: OperatingPoint
    settings: dict[str, Any]
    scorer: Scorer

    @cached_property
    def hash(self) -> bytes:
        metadata = [
            SCORES_VERSION,
            version("pcwt"),
            self.method.name,
            {"n": self.operating_point.n, "channel": self.operating_point.channel.get_settings()},
            self.settings,
        ]
        if scorer_settings := self.scorer.get_settings():
            metadata.append(scorer_settings)
        encoded = json.dumps(metadata, default=repr).encode()
        return hashlib.sha256(encoded + load_fallback_cloud().tobytes()).digest()


@dataclass
class SweepResult:
    """The scores (trials, metrics) of each readable entry, and the error of each other one."""

    scores: dict[DatasetEntry, np.ndarray] = field(default_factory=dict)
    unreadable: dict[DatasetEntry, str] = field(default_factory=dict)
    cached_count: int = 0

    def __len__(self) -> int:
        return len(self.scores) + len(self.unreadable)

    def extend(self, other: "SweepResult") -> None:
        self.scores |= other.scores
        self.unreadable |= other.unreadable
        self.cached_count += other.cached_count


@dataclass
class Sweep(Dataset[SweepResult | PcwtError]):
    """The work in batches of shapes, as a data set that a `DataLoader` divides among workers."""

    entries: Sequence[DatasetEntry]
    sample_loader: SampleLoader
    trials: Sequence[Trial]
    score_cache: ScoreCache
    cloud_writer: CloudWriter | None = None

    @property
    def batch_size(self) -> int:
        return 1 if isinstance(self.sample_loader, ScanLoader) else BATCH_SIZE

    def run(self, process_group: ProcessGroup, worker_count: int) -> Iterator[SweepResult]:
        """Yield each batch in order, gathered from all ranks.

        With `worker_count` > 1, each rank spawns that many processes of one torch thread each.
        """
        self._check_agreement(process_group)
        batch_indices = range(process_group.rank, len(self), process_group.world_size)
        worker_count = min(worker_count, len(batch_indices) // 2)
        pool_options: dict[str, Any] = {
            "num_workers": worker_count,
            "multiprocessing_context": "spawn",
        }
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=batch_indices,
            **(pool_options if worker_count > 1 else {}),
        )
        rounds = range(0, len(self), process_group.world_size)
        for batch, _ in zip_longest(loader, rounds, fillvalue=SweepResult()):
            if isinstance(batch, PcwtError):
                raise batch
            yield from process_group.all_gather(batch)

    def __len__(self) -> int:
        return math.ceil(len(self.entries) / self.batch_size)

    def __getitem__(self, index: int) -> SweepResult | PcwtError:
        try:
            return self._score_batch(self.entries[index * self.batch_size :][: self.batch_size])
        except PcwtError as error:  # DataLoader would wrap a raised error in a traceback.
            return error

    def _check_agreement(self, process_group: ProcessGroup) -> None:
        """Reject ranks whose baselines, weights or shapes differ, as they can across machines."""
        plan = (
            self.sample_loader,
            [e.name for e in self.entries],
            [trial.hash for trial in self.trials],
        )
        if any(other != plan for other in process_group.all_gather(plan)):
            raise PcwtError("the processes do not all have the same shapes, models and baselines")

    def _score_batch(self, entries: Sequence[DatasetEntry]) -> SweepResult:
        batch, samples = SweepResult(), {}
        for entry in entries:
            try:
                samples[entry] = self.sample_loader.load(entry)
            except PcwtError as error:
                batch.unreadable[entry] = str(error)
        cached = {sample: self.score_cache.get_scores(sample.hash) for sample in samples.values()}
        if self.cloud_writer:  # The cache holds no clouds, so every trial runs again.
            cached = {sample: {} for sample in cached}
            for sample in cached:
                self.cloud_writer.write_reference(sample)
        batch.cached_count = sum(
            trial.hash in trial_scores for trial_scores in cached.values() for trial in self.trials
        )
        for method, method_trials in groupby(self.trials, lambda trial: trial.method):
            pending_trials = [
                trial
                for trial in method_trials
                if any(trial.hash not in trial_scores for trial_scores in cached.values())
            ]
            pending_samples = [
                sample
                for sample, trial_scores in cached.items()
                if any(trial.hash not in trial_scores for trial in pending_trials)
            ]
            if pending_samples:
                self.score_cache.put_scores(
                    _score_method(method, pending_samples, pending_trials, self.cloud_writer)
                )
        for entry, sample in samples.items():
            scores = self.score_cache.get_scores(sample.hash)
            batch.scores[entry] = np.stack([scores[trial.hash] for trial in self.trials])
        return batch


def _score_method(
    method: Method, samples: list[Sample], trials: list[Trial], cloud_writer: CloudWriter | None
) -> dict[tuple[str, bytes], np.ndarray]:
    """Identical reconstructions of a sample at several operating points are scored once."""
    scores, scores_by_output = {}, {}
    reconstructions = method.transmit_samples(samples, [trial.operating_point for trial in trials])
    for trial, clouds in zip(trials, reconstructions, strict=True):
        for sample, cloud in zip(samples, clouds, strict=True):
            if (key := (sample, _hash_cloud(cloud))) not in scores_by_output:
                scores_by_output[key] = trial.scorer.score_cloud(sample, cloud)
            scores[sample.hash, trial.hash] = scores_by_output[key]
            if cloud_writer:
                path = cloud_writer.get_output_path(sample.name, method.name, trial.operating_point)
                cloud_writer.write_cloud(path, load_fallback_cloud() if cloud is None else cloud)
    return scores


def _hash_cloud(cloud: Reconstruction | None) -> bytes | None:
    if cloud is None:
        return None
    digest = hashlib.sha256(get_points(cloud).tobytes())
    if isinstance(cloud, Shape) and cloud.colors is not None:
        digest.update(cloud.colors.tobytes())
    return digest.digest()
