"""Running `tmc3`, MPEG's G-PCC reference encoder, and parsing its bitstream."""

import hashlib
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcwt.bench.method import MethodUnavailableError
from pcwt.errors import PcwtError
from pcwt.files.shapes import read_shape, write_cloud
from pcwt.geometry.shape import Shape

# One slice of cubic nodes. Direct coding of isolated points gains nothing at these rates.
_COMMON_OPTIONS = (
    "--mode=0",
    "--partitionMethod=0",
    "--qtbtEnabled=0",
    "--inferredDirectCodingMode=0",
    "--intra_pred_max_node_size_log2=6",
)
_UNIT_PREFIX_BYTES = 5  # A type byte and a 32-bit length.
_GEOMETRY_UNIT, _ATTRIBUTE_UNIT = 2, 4
_UNCHARGED_BYTES = {_GEOMETRY_UNIT: 6, _ATTRIBUTE_UNIT: 2}  # The slice's header and footer.


class Tmc3Error(PcwtError):
    """`tmc3` failed on one input."""


class Tmc3Output(NamedTuple):
    """The whole stream, and the encoder's reconstruction in cell units if it was requested."""

    stream: bytes
    cloud: Shape | None


class Tmc3:
    """The `tmc3` executable on the PATH."""

    def __init__(self) -> None:
        program = shutil.which("tmc3")
        if program is None:
            raise MethodUnavailableError(
                "tmc3 is not on the PATH; build it from https://github.com/MPEGGroup/mpeg-pcc-tmc13"
            )
        self._program = program
        self.hash = hashlib.sha256(Path(program).read_bytes()).hexdigest()

    def encode(self, cells: Shape, options: Sequence[str], reconstruct: bool = False) -> Tmc3Output:
        """Encode a cloud with integer coordinates, and its colors if it has any."""
        with tempfile.TemporaryDirectory() as directory:
            source, stream, output = (Path(directory, n) for n in ("in.ply", "out.bin", "out.ply"))
            write_cloud(source, cells)
            arguments = [
                self._program,
                *_COMMON_OPTIONS,
                f"--disableAttributeCoding={int(cells.colors is None)}",
                f"--uncompressedDataPath={source}",
                f"--compressedStreamPath={stream}",
                *([f"--reconstructedDataPath={output}"] if reconstruct else []),
                *options,
            ]
            process = subprocess.run(arguments, capture_output=True)
            if process.returncode or not stream.exists():
                cause = (process.stderr or process.stdout).decode(errors="replace").strip()[-200:]
                raise Tmc3Error(f"{self._program}: exited with {process.returncode}: {cause}")
            try:
                return Tmc3Output(stream.read_bytes(), read_shape(output) if reconstruct else None)
            except PcwtError as error:
                raise Tmc3Error(f"{self._program}: reconstructed no points ({error})") from None


def extract_payload_bits(stream: bytes) -> np.ndarray:
    """The bits of the geometry and attribute units, without their fixed headers and footers."""
    payloads = []
    while stream:
        end = _UNIT_PREFIX_BYTES + int.from_bytes(stream[1:_UNIT_PREFIX_BYTES])
        if stream[0] in _UNCHARGED_BYTES:
            payloads.append(stream[_UNIT_PREFIX_BYTES + _UNCHARGED_BYTES[stream[0]] : end])
        stream = stream[end:]
    if not payloads:
        raise PcwtError("tmc3 wrote a stream without geometry; version 23 is known to work")
    return np.unpackbits(np.frombuffer(b"".join(payloads), np.uint8))
