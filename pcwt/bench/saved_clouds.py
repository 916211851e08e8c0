"""The reconstructions and references that `save_clouds` writes, for users' own metrics."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from pcwt.bench.method import OperatingPoint
from pcwt.bench.samples import Reconstruction, Sample
from pcwt.files.ownership import Provenance
from pcwt.files.shapes.writing import DECODED_CLOUD_OUTPUT, write_decoded_cloud

_DIRECTORY_NAME = "clouds"


def is_in_cloud_directories(path: Path, output_directory: Path) -> bool:
    """Whether `path` is at or below a directory that `CloudWriter` fills."""
    directories = _list_cloud_directories(output_directory)
    return any(path.resolve().is_relative_to(directory.resolve()) for directory in directories)


@dataclass(frozen=True)
class CloudWriter:
    """Writes PLY files below `output_directory`/clouds, in normalized coordinates."""

    output_directory: Path
    force: bool = False

    def get_reference_path(self, shape_name: str) -> Path:
        return self._get_path(["reference"], shape_name)

    def get_output_path(self, shape_name: str, method_name: str, point: OperatingPoint) -> Path:
        directories = [_quote_name(method_name), f"n{point.n}_snr{point.channel.snr_db:g}"]
        return self._get_path(["received", *directories], shape_name)

    def write_reference(self, sample: Sample) -> None:
        self.write_cloud(self.get_reference_path(sample.name), sample.reference_cloud)

    def write_cloud(self, path: Path, cloud: Reconstruction) -> None:
        write_decoded_cloud(path, cloud, force=self.force, directory_depth=self._get_depth(path))

    def remove_stale_clouds(self, kept_paths: Iterable[Path]) -> None:
        """Delete earlier runs' unmodified clouds except `kept_paths`, and emptied directories."""
        kept_targets = {path.resolve() for path in kept_paths}
        for directory in _list_cloud_directories(self.output_directory):
            for path in list(directory.rglob("*.ply")):
                if path.resolve() in kept_targets or not path.is_file():
                    continue
                depth = self._get_depth(path)
                if DECODED_CLOUD_OUTPUT.get_provenance(path) == Provenance(depth):
                    path.unlink()
                    with suppress(OSError):  # Raised at the first directory that is not empty.
                        for parent in path.parents[: depth + 1]:
                            parent.rmdir()

    def _get_depth(self, path: Path) -> int:
        return len(path.relative_to(self.output_directory / _DIRECTORY_NAME).parts) - 1

    def _get_path(self, directories: list[str], shape_name: str) -> Path:
        """The shape's whole name gets a suffix, so that a.off and a.ply do not collide."""
        parts = map(_quote_name, f"{shape_name}.ply".split("/"))
        return self.output_directory.joinpath(_DIRECTORY_NAME, *directories, *parts)


def _list_cloud_directories(output_directory: Path) -> list[Path]:
    return [output_directory / _DIRECTORY_NAME / name for name in ("reference", "received")]


def _quote_name(name: str) -> str:
    """`name` as one path component, percent-encoded."""
    quoted = quote(name, safe=" ", errors="surrogateescape")
    return quoted if quoted.strip(".") else quoted.replace(".", "%2E")
