import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import pcwt
from pcwt.cli.background import BackgroundIterator

PCWT = [sys.executable, "-m", "pcwt"]
SYSTEM_PYTHON = Path("/usr/bin/python3")
ENCODING = "-n 200 --effort fast --up z"
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses FIFOs and signals")


@pytest.fixture(autouse=True)
def frames(cli, chair):
    """Chairs at x = 10, 20 and 100, whose names sort that way only naturally."""
    for number in (1, 2, 10):
        pcwt.write_cloud(f"frames/f{number}.ply", chair + np.array([10 * number, 0, 0]))


def list_positions(directory="out"):
    paths = sorted(Path(directory).glob("*.ply"))
    return {path.name: round(pcwt.read_shape(path).points[:, 0].mean()) for path in paths}


def test_frames_arrive_in_natural_order(cli):
    assert "3 of 3 frames in 3 bursts" in cli(f"transmit frames {ENCODING} --snr 10").stdout
    assert "3 frames, 0 missing, 0 bursts lost, SNR" in cli("receive burst.sigmf-meta").stderr
    assert list_positions() == {"000000.ply": 10, "000001.ply": 20, "000002.ply": 100}
    assert pcwt.compare("frames/f10.ply", "out/000002.ply").cd < 3e-3


@pytest.mark.parametrize(
    "flags",
    [
        "--target-psnr 30 --effort fast",
        "--target-error 0.04 --effort fast",
        "-n 16 --channel rayleigh:erasure=0.4",
    ],
)
def test_transmit_sends_the_symbols_that_encode_writes(cli, flags):
    cli(f"encode frames/f1.ply --up z {flags}")
    cli(f"transmit frames/f1.ply --up z {flags}")
    (burst,) = pcwt.demodulate(np.fromfile("burst.sigmf-data", "<c8"))
    np.testing.assert_allclose(burst.files[0].symbols, np.load("tx.npy"), atol=0.05)


def test_a_lost_burst_leaves_a_gap_and_no_stale_frame(cli):
    cli(f"transmit frames {ENCODING}")
    cli("receive burst.sigmf-meta")
    _, second, third = json.loads(Path("burst.sigmf-meta").read_text())["annotations"]
    samples = np.fromfile("burst.sigmf-data", "<c8")
    samples[second["core:sample_start"] + 800 : third["core:sample_start"]] = 0
    samples.tofile("damaged.cf32")
    with pytest.raises(pcwt.PcwtError, match="some frames were lost"):
        cli("receive damaged.cf32")
    assert list_positions() == {"000000.ply": 10, "000002.ply": 100}


def test_a_users_frame_is_not_replaced_without_force(cli):
    cli(f"transmit frames/f1.ply {ENCODING}")
    Path("frames/f2.ply").rename("frames/000007.ply")
    with pytest.raises(pcwt.PcwtError, match=r"000007\.ply: exists.*--force"):
        cli("receive burst.sigmf-meta -o frames")
    assert not Path("frames/000000.ply").exists()


def test_an_invalid_shape_leaves_a_gap_and_an_invalid_option_writes_nothing(cli):
    with pytest.raises(pcwt.PcwtError, match="even"):
        cli("transmit frames -n 15")
    assert not list(Path().glob("burst*"))
    Path("frames/f2.ply").write_text("not a cloud")
    with pytest.raises(pcwt.PcwtError, match="1 of 3 files failed"):
        cli(f"transmit frames {ENCODING}")
    with pytest.raises(pcwt.PcwtError, match="some frames were lost"):
        cli("receive burst.sigmf-meta")
    assert list_positions() == {"000000.ply": 10, "000002.ply": 100}


@posix_only
def test_frames_are_written_while_a_fifo_is_open_and_ctrl_c_ends_cleanly(cli):
    cli(f"transmit frames {ENCODING} --pad 0.05 -o play.cs8")
    os.mkfifo("air")
    command = [*PCWT, "receive", "air", "--format", "cs8"]
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process,
        Path("air").open("wb") as fifo,
    ):
        fifo.write(Path("play.cs8").read_bytes())
        fifo.flush()
        for number in range(3):
            assert f"00000{number}.ply" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert process.stderr.read().splitlines()[-1].startswith("3 frames, 0 missing")
    assert sorted(path.name for path in Path("out").iterdir()) == list(list_positions())


@posix_only
def test_a_pipe_gets_silence_before_the_first_frame_and_may_be_closed():
    command = [*PCWT, "transmit", "frames", *ENCODING.split(), "--format", "cs8", "-o", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(100_000) == bytes(100_000)
        process.stdout.close()
        assert (
            process.stderr.read()
            == b"error: -: the reader closed the pipe before the last sample\n"
        )


@posix_only
def test_ctrl_c_lets_transmit_finish_its_frame():
    options = f"{ENCODING} --samples-per-symbol 64 --no-keep-alive -o -"  # a burst overfills a pipe
    command = [*PCWT, "transmit", "frames", *options.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        data = process.stdout.read(8)
        process.send_signal(signal.SIGINT)
        data += process.stdout.read()
        assert b"1 of 3 frames" in process.stderr.read()
    assert process.returncode == 0
    (burst,) = pcwt.demodulate(np.frombuffer(data, "<c8"), 64)
    assert len(burst.files) == 1


def test_a_slow_consumer_pauses_the_producer_and_loses_nothing():
    with BackgroundIterator(range(20), capacity=2) as items:
        while not items.has_blocked:
            time.sleep(0.001)
        assert items.backlog == 2
        assert [item for batch in items.iterate_batches(3) for item in batch] == list(range(20))


def test_frames_cross_a_gnu_radio_flowgraph(repository):
    probe = [SYSTEM_PYTHON, "-c", "import gnuradio"]
    if not SYSTEM_PYTHON.exists() or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("GNU Radio is not installed")
    command, script = shlex.join(PCWT), repository / "examples" / "gnuradio_channel.py"
    process = subprocess.run(
        f"{command} transmit frames {ENCODING} --format cs8 --sample-rate 8e6 --symbol-rate 5e5 "
        f"--pad 0.01 --no-keep-alive -o - | {SYSTEM_PYTHON} {shlex.quote(str(script))} | "
        f"{command} receive - --format cu8 --sample-rate 2.4e6 --symbol-rate 5e5",
        shell=True,
        capture_output=True,
        text=True,
    )
    assert "offset -10.00%" in process.stderr
    assert list_positions() == {"000000.ply": 10, "000001.ply": 20, "000002.ply": 100}
