"""Reading a data set into the `TrainingData` that each recipe needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pcwt.datasets import DatasetEntry, load_entry
from pcwt.errors import PcwtError
from pcwt.geometry.normalization import UpAxis
from pcwt.training.cloud_data import CloudData
from pcwt.training.data import TrainingData
from pcwt.training.recipe import TrainingConfig
from pcwt.training.tiles.data import TileData
from pcwt.training.tiles.sources import TileSource, read_tile_source

T = TypeVar("T")


@dataclass(frozen=True)
class TrainingDataLoader:
    """Reads `entries` on first use. Unreadable ones are passed to `on_warning` and skipped.

    `up` overrides the entries' up axis, and `track_progress` wraps the iteration over them.
    """

    entries: Sequence[DatasetEntry]
    device: torch.device
    up: UpAxis | None = None
    on_warning: Callable[[str], None] = lambda message: None
    track_progress: Callable[[Sequence[DatasetEntry]], Iterable[DatasetEntry]] = iter

    def load_data(self, config: TrainingConfig) -> TrainingData:
        if config.tiles is None:
            return CloudData(self._clouds, config)
        return TileData(self._tile_sources, config.tiles, config.seed, self.device)

    @cached_property
    def _tile_sources(self) -> list[TileSource]:
        if not (sources := self._read_entries(lambda entry: read_tile_source(entry, self.up))):
            raise PcwtError("training on tiles needs at least one readable scan or mesh")
        return sources

    @cached_property
    def _clouds(self) -> Tensor:
        clouds = self._read_entries(lambda entry: load_entry(entry, self.up).points)
        if len(clouds) < 2:
            raise PcwtError(
                f"training needs at least two shapes, one of them to validate on; got {len(clouds)}"
            )
        return torch.from_numpy(np.stack(clouds)).to(self.device)

    def _read_entries(self, read_entry: Callable[[DatasetEntry], T]) -> list[T]:
        results = []
        for entry in self.track_progress(self.entries):
            try:
                results.append(read_entry(entry))
            except PcwtError as error:
                self.on_warning(f"skipped: {error}")
        if skipped_count := len(self.entries) - len(results):
            self.on_warning(f"{skipped_count} of {len(self.entries)} shapes were skipped")
        return results
