"""Measure the frame rates of `transmit` and `receive`, and the link through GNU Radio.

python benchmarks/measure_link.py --gnuradio-python /usr/bin/python3
"""

import argparse
import io
import shutil
import subprocess
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
from markdown_table import print_header, print_row
from measure_radio import UTM, make_gaussian_file

from pcwt import ReceivedBurst, demodulate
from pcwt.cli import app
from pcwt.files.sample_formats import COMPONENT_DTYPES, encode_samples, read_sample_chunks
from pcwt.radio.modulator import Modulator
from pcwt.symbols import compute_mean_power

EXAMPLES = Path(__file__).parent.parent / "examples"
LINK_OPTIONS = ("--sample-rate", "2.4e6", "--symbol-rate", "5e5")
SAMPLE_RATE_HZ = 2.4e6


def time_command(*arguments: object) -> float:
    """The CPU seconds of a pcwt command, in this process and so without its imports."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        started = time.process_time()
        app([*map(str, arguments), *LINK_OPTIONS, "--force"], standalone_mode=False)
        return time.process_time() - started


def measure_frame_rates(cases: list[tuple[str, int, int]]) -> None:
    print_header("Input", "n", "Frames", "`transmit --effort fast`", "On the air", "`receive`")
    for name, n, frame_count in cases:
        with tempfile.TemporaryDirectory() as directory:
            frames, stream = Path(directory, "frames"), Path(directory, "stream.cu8")
            frames.mkdir()
            for index in range(frame_count):
                shutil.copy(EXAMPLES / name, frames / f"{index}.ply")
            for source in (frames / "0.ply", frames):  # The first pass loads and compiles.
                transmit_seconds = time_command(
                    "transmit", source, "-n", n, "--effort", "fast", "--up", "z", "-o", stream
                )
                receive_seconds = time_command("receive", stream, "-o", Path(directory, "out"))
            air_seconds = stream.stat().st_size / 2 / SAMPLE_RATE_HZ
        rates = (f"{frame_count / s:.1f}" for s in (transmit_seconds, air_seconds, receive_seconds))
        print_row(name, f"{n:,}", frame_count, *rates)


def measure_gnuradio(python: str, rng: np.random.Generator) -> None:
    print_header("n", "Es/N0", "Frames", "SNR of the symbols", "SNR estimated")
    for n, frame_count in ((200, 200), (8000, 50)):
        sent = [make_gaussian_file(n, rng, UTM) for _ in range(frame_count)]
        modulator, silence = Modulator(samples_per_symbol=16), np.zeros(80_000)
        bursts = [b.samples for k, f in enumerate(sent) for b in modulator.modulate_group([f], k)]
        data = encode_samples(np.concatenate([silence, *bursts, silence]), COMPONENT_DTYPES["cs8"])
        for snr_db in (0, 10, 20):
            command = [python, EXAMPLES / "gnuradio_channel.py", "--snr", str(snr_db)]
            capture = subprocess.run(command, input=data, capture_output=True, check=True).stdout
            chunks = read_sample_chunks(io.BytesIO(capture), COMPONENT_DTYPES["cu8"])
            errors, estimates = [], []
            for burst in demodulate(chunks, 4.8):
                if isinstance(burst, ReceivedBurst):
                    (file,), (number,) = burst.files, burst.frame_numbers
                    errors.append(compute_mean_power(file.symbols - sent[number].symbols))
                    estimates.append(file.noise_variance.mean())
            cells = (f"{-10 * np.log10(np.mean(values)):.1f} dB" for values in (errors, estimates))
            print_row(f"{n:,}", f"{snr_db} dB", f"{len(errors)} of {frame_count}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--objects", type=int, default=100, help="frames for each object row")
    parser.add_argument("--scenes", type=int, default=10, help="frames for the scene row")
    parser.add_argument("--gnuradio-python", help="an interpreter that can import gnuradio")
    options = parser.parse_args()
    cases = [("chair.ply", n, options.objects) for n in (16, 200, 1024)]
    cases.append(("room.ply", 8000, options.scenes))
    measure_frame_rates([case for case in cases if case[2]])
    if options.gnuradio_python:
        measure_gnuradio(options.gnuradio_python, np.random.default_rng(0))


if __name__ == "__main__":
    main()
