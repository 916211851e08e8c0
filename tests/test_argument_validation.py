"""Invalid arguments to the Python API raise `PcwtError`, and equivalent forms are accepted."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import pcwt
from pcwt import PcwtError
from pcwt.symbols import check_received_power


@pytest.fixture(scope="module")
def sent(chair):
    return pcwt.encode(chair, effort="fast", up="z")


@pytest.fixture(scope="module")
def received(sent):
    return pcwt.send(sent, pcwt.Channel(10), seed=0)


@pytest.mark.parametrize("gain", [1e30, 1000, 10, 0.1, 0.001, 1e-30])
def test_a_wrong_gain_is_rejected_for_every_source_of_the_noise_variance(gain, received):
    scaled = replace(received, symbols=gain * received.symbols)
    for source, snr_db in (
        (scaled, None),
        (scaled, 5),
        (scaled.symbols, 5),
        (scaled.symbols, None),
    ):
        with pytest.raises(PcwtError, match="channel's gain"):
            pcwt.decode(source, snr_db=snr_db)


def test_the_decode_command_checks_the_power_with_snr(received, cli, tmp_path):
    np.save("scaled.npy", 1000 * received.symbols)
    with pytest.raises(PcwtError, match=r"scaled\.npy.*channel's gain"):
        cli("decode scaled.npy --snr 5")
    assert not (tmp_path / "out.ply").exists()


@pytest.mark.parametrize("snr_db", [-300, -30, 0, 40])
@pytest.mark.parametrize(
    "options", [{}, {"erasure": 0.8}, {"fading": "rayleigh", "antennas": (4, 1), "pilots": 1}]
)
def test_no_simulated_channel_fails_the_power_check(snr_db, options, sent):
    frames = [pcwt.send(sent, pcwt.Channel(snr_db, **options), seed) for seed in range(100)]
    frames = [frame for frame in frames if np.isfinite(frame.noise_variance).any()]
    assert len(frames) > 50
    for frame in frames:
        check_received_power(frame.symbols, frame.noise_variance)


@pytest.mark.parametrize("stated_snr_db", [-20, 30])
def test_a_mismatched_snr_is_accepted(stated_snr_db, sent):
    noisy = pcwt.send(sent, pcwt.Channel(0), seed=0)
    assert pcwt.decode(noisy, snr_db=stated_snr_db).shape == (2048, 3)


@pytest.mark.parametrize(
    "variance", [0.1, np.float64(0.1), [0.1] * 8, (0.1,) * 8, torch.full((8,), 0.1, dtype=float)]
)
def test_a_scalar_or_a_sequence_is_accepted_as_noise_variance(variance, received):
    frame = replace(received, noise_variance=variance)
    np.testing.assert_array_equal(pcwt.decode(frame), pcwt.decode(received))
    np.testing.assert_allclose(pcwt.send(frame, pcwt.Channel(10)).noise_variance, [0.2] * 8)


@pytest.mark.parametrize(
    "variance",
    [-0.1, [0.1] * 7 + [-1], np.nan, -np.inf, [0.1], np.ones(16), np.ones((8, 1)), "0.1", 1j,
     [None] * 8, [[1], [1, 2]]],
)  # fmt: skip
def test_an_invalid_noise_variance_is_rejected(variance, received):
    frame = replace(received, noise_variance=variance)
    with pytest.raises(PcwtError, match="noise_variance"):
        pcwt.decode(frame)
    with pytest.raises(PcwtError, match="noise_variance"):
        pcwt.send(frame, pcwt.Channel(10))


@pytest.mark.parametrize("snr_db", [None, 10])
@pytest.mark.parametrize("model", ["default", "paper-small"])
def test_the_value_of_an_erased_symbol_is_ignored(model, snr_db, chair):
    frame = pcwt.encode(chair, model=model, effort="fast", up="z")
    erased = np.arange(8) == 3
    frame = replace(frame, noise_variance=np.where(erased, np.inf, 0.1))
    zeroed, corrupted = (
        pcwt.decode(replace(frame, symbols=np.where(erased, value, frame.symbols)), snr_db=snr_db)
        for value in (0, 1000)
    )
    np.testing.assert_array_equal(corrupted, zeroed)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("antennas", value) for value in ("2x2", "22", 2, (2,), (2, 2, 2), (2.5, 2), None)),
        *(("snr_db", value) for value in ("5", None, [0, 5], 1j)),
        ("fading", ["rayleigh"]),
        ("rician_k", "4"),
        ("block", 2.5),
        ("pilots", "1"),
        ("erasure", None),
    ],
)
def test_a_channel_argument_of_the_wrong_type_is_named(name, value):
    with pytest.raises(PcwtError, match=name):
        pcwt.Channel(**{"snr_db": 5, "fading": "rayleigh", name: value})


def test_received_symbols_have_no_forecast(chair, received):
    with pytest.raises(PcwtError, match="has passed through a channel"):
        pcwt.estimate_distortion(chair, received)


def test_a_tensor_that_requires_a_gradient_is_written(tmp_path):
    pcwt.write_cloud(tmp_path / "cloud.ply", torch.eye(3, requires_grad=True))
    np.testing.assert_array_equal(pcwt.read_shape(tmp_path / "cloud.ply").points, np.eye(3))


def test_a_channel_accepts_lists_and_numpy_scalars():
    assert pcwt.Channel(np.float32(5), antennas=[1, 1], block=np.int64(1)) == pcwt.Channel(5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: pcwt.send(frame.symbols, pcwt.Channel(5)), "SymbolFile"),
        (lambda frame: pcwt.send(frame, 5), "channel must be"),
        (lambda frame: pcwt.modulate(frame), "list of SymbolFile"),
        (lambda frame: pcwt.modulate([frame.symbols]), "must be a SymbolFile"),
        (lambda frame: list(pcwt.demodulate("capture.cf32")), "complex samples"),
        (lambda frame: list(pcwt.demodulate(pcwt.modulate([frame]))), "complex samples"),
        (lambda frame: pcwt.decode(frame, snr_db="5"), "snr_db"),
        (lambda frame: pcwt.decode(frame, points=2.5), "points"),
        (lambda frame: pcwt.decode(frame, device=1.5), "device"),
        (lambda frame: pcwt.encode(np.eye(3), "16"), "n must be an integer"),
        (lambda frame: pcwt.encode(np.eye(3), 16.0), "n must be an integer"),
        (lambda frame: pcwt.encode(np.eye(3), snr_db="5"), "snr_db"),
        (lambda frame: pcwt.encode([[1, 2, 3], [1, 2]]), "rows differ in length"),
        (lambda frame: pcwt.unit_points(np.eye(3), up="x"), "`up` must be z or y; got x"),
        (lambda frame: pcwt.write_symbols("tx.npy", frame.symbols), "must be a SymbolFile"),
        (lambda frame: pcwt.save_system("model", torch.nn.Linear(1, 1)), "System; got Linear"),
        (lambda frame: pcwt.chamfer(torch.eye(3), torch.eye(3)), "first must have shape"),
        (lambda frame: pcwt.chamfer(torch.ones(1, 4, 3), np.ones((1, 4, 3))), "second must be"),
        (lambda frame: pcwt.chamfer(torch.ones(2, 4, 3), torch.ones(1, 4, 3)), "batch sizes"),
    ],
)
def test_a_function_argument_of_the_wrong_type_is_named(call, message, sent):
    with pytest.raises(PcwtError, match=message):
        call(sent)
