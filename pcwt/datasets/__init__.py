"""Directories of shapes: their layouts, their splits and the cache of sampled shapes."""

from pcwt.datasets.layouts import DatasetEntry, Split, find_shapes, has_splits
from pcwt.datasets.loading import load_entry

__all__ = ["DatasetEntry", "Split", "find_shapes", "has_splits", "load_entry"]
