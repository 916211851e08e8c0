"""Listing the shapes of ModelNet's three distributions, or of any other directory."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pcwt.errors import PcwtError
from pcwt.files.listing import list_files
from pcwt.files.shapes import SHAPE_SUFFIXES, count_clouds
from pcwt.geometry.normalization import UpAxis

Split = Literal["train", "test"]
SPLITS: tuple[Split, ...] = ("train", "test")

_HDF5_NAME_PATTERN = re.compile(r"ply_data_(train|test)\d*\.h5")


@dataclass(frozen=True)
class DatasetEntry:
    """One shape. `name` is unique in its directory, and `label` is its class, or "" without one.

    `index` is its index in a file of several clouds, and `up` is its layout's upward axis.
    """

    name: str
    label: str
    path: Path
    index: int | None = None
    up: UpAxis = "z"


def find_shapes(directory: str | Path, split: Split) -> list[DatasetEntry]:
    """The shapes of one split, in a fixed order. Without splits, both mean every shape."""
    splits = _find_entries(Path(directory))
    if _is_split(splits):
        return splits[split]
    return [entry for entries in splits.values() for entry in entries]


def has_splits(directory: str | Path) -> bool:
    """Whether `directory` has separate, non-empty training and test splits."""
    return _is_split(_find_entries(Path(directory)))


def _is_split(splits: dict[str, list[DatasetEntry]]) -> bool:
    return all(splits.get(split) for split in SPLITS)


def _find_entries(directory: Path) -> dict[str, list[DatasetEntry]]:
    """Entries by split, with those that belong to neither under ""."""
    if not directory.is_dir():
        raise PcwtError(
            f"{directory}: {'is not a directory' if directory.exists() else 'no such directory'}"
        )
    paths = list_files(directory, SHAPE_SUFFIXES)
    splits = (
        _find_hdf5_entries(paths)
        or _find_listed_entries(directory)
        or _find_tree_entries(directory, paths)
    )
    if not any(splits.values()):
        raise PcwtError(f"{directory}: contains no shape files ({' '.join(SHAPE_SUFFIXES)})")
    return splits


def _find_hdf5_entries(paths: list[Path]) -> dict[str, list[DatasetEntry]]:
    """modelnet40_ply_hdf5_2048: batches with numeric labels, named in shape_names.txt."""
    splits: dict[str, list[DatasetEntry]] = {}
    for path in paths:
        if not (match := _HDF5_NAME_PATTERN.fullmatch(path.name)):
            continue
        cloud_count = count_clouds(path)  # Its error says how to install h5py.
        from pcwt.files.shapes.hdf5 import read_labels

        names_path = path.with_name("shape_names.txt")
        classes = dict(enumerate(_read_list(names_path) if names_path.is_file() else []))
        labels = [classes.get(label, str(label)) for label in read_labels(path, cloud_count)]
        splits.setdefault(match[1], []).extend(
            DatasetEntry(f"{path.name}:{index}", labels[index] if labels else "", path, index, "y")
            for index in range(cloud_count)
        )
    return splits


def _find_listed_entries(directory: Path) -> dict[str, list[DatasetEntry]]:
    """modelnet40_normal_resampled: lists of names such as night_stand_0001, each a text file."""
    splits: dict[str, list[DatasetEntry]] = {}
    for root in (directory, directory / "modelnet40_normal_resampled"):
        for class_count in (40, 10):
            for split in SPLITS:
                listing = root / f"modelnet{class_count}_{split}.txt"
                for name in _read_list(listing) if listing.is_file() else []:
                    label = name.rpartition("_")[0]
                    entry = DatasetEntry(
                        f"{label}/{name}.txt", label, root / label / f"{name}.txt", up="y"
                    )
                    splits.setdefault(split, []).append(entry)
            if splits:
                return splits
    return splits


def _find_tree_entries(directory: Path, paths: list[Path]) -> dict[str, list[DatasetEntry]]:
    """Files in directories. train/ or test/ gives the split, and the innermost other the class."""
    splits: dict[str, list[DatasetEntry]] = {}
    depth = len(directory.parts)
    for path in paths:
        *directories, _ = parts = path.parts[depth:]
        split = next((name.lower() for name in reversed(directories) if name.lower() in SPLITS), "")
        label = next((name for name in reversed(directories) if name.lower() not in SPLITS), "")
        name = "/".join(parts)
        try:
            cloud_count = count_clouds(path)
        except PcwtError:
            cloud_count = 1  # `load_entry` reports the cause, and the file counts as unreadable.
        entries = splits.setdefault(split, [])
        if cloud_count == 1:
            entries.append(DatasetEntry(name, label, path))
        else:
            entries.extend(DatasetEntry(f"{name}:{i}", label, path, i) for i in range(cloud_count))
    return splits


def _read_list(path: Path) -> list[str]:
    return path.read_text("utf-8-sig", errors="replace").split()
