"""The contract of `ChannelModel`, for every built-in channel, and the lookup by name."""

import pickle
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from pcwt import Channel, ChannelModel, PcwtError, create_channel
from pcwt.channels.registry import parse_channel
from pcwt.nn.ops.channel_model import transmit_codewords
from pcwt.symbols import sample_complex_noise

SPECIFICATIONS = [
    "awgn:erasure=0.2",
    "rayleigh:antennas=2x2,block=3,pilots=2",
    "rician",
    "tdl-a:doppler_hz=500,subcarrier_count=4",
    "tdl-d",
    "rapp:backoff_db=-3",
]
PLUGIN_SOURCE = """
from dataclasses import dataclass
from pcwt import ChannelModel

@dataclass(frozen=True)
class Attenuator(ChannelModel):
    gain: float

    def propagate(self, symbols, noise_variance, rng):
        received = self.add_noise(self.gain * symbols, noise_variance, rng)
        return received / self.gain, noise_variance / self.gain**2
"""


def make_symbols(*shape):
    return sample_complex_noise(shape, np.random.default_rng(1))


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "attenuator.py").write_text(PLUGIN_SOURCE)
    metadata_directory = tmp_path / "attenuator-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: attenuator\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[pcwt.channels]\nattenuator = attenuator:Attenuator\n"
        "missing = attenuator:Missing\nfunction = attenuator:dataclass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("attenuator", None)


@pytest.mark.parametrize("specification", SPECIFICATIONS)
def test_arrays_and_tensors_give_the_same_output(specification):
    channel, sent = create_channel(specification, 5), make_symbols(3, 11).astype(np.complex64)
    expected = channel.apply(sent, np.random.default_rng(0))
    actual = channel.apply(torch.from_numpy(sent), np.random.default_rng(0))
    assert [tensor.dtype for tensor in actual] == [torch.complex64, torch.float32]
    for tensor, array in zip(actual, expected, strict=True):
        np.testing.assert_allclose(tensor.numpy(), array, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("specification", SPECIFICATIONS)
def test_gradients_match_finite_differences(specification):
    channel = create_channel(specification, 5)
    sent = torch.from_numpy(make_symbols(2, 5)).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: channel.apply(x, np.random.default_rng(0))[0], sent)


@pytest.mark.parametrize("specification", SPECIFICATIONS)
def test_each_row_is_unbiased_with_the_variance_of_its_own_snr(specification):
    sent, noise_variance = make_symbols(400, 51), np.tile([0.01, 1.0], 200)
    received, variance = create_channel(specification, 50).apply(
        sent, np.random.default_rng(0), noise_variance=noise_variance
    )
    assert np.median(variance[1::2]) > 5 * np.median(variance[::2])
    for rows in (slice(0, None, 2), slice(1, None, 2)):
        kept = np.isfinite(variance[rows])
        error = (received - sent)[rows][kept] / np.sqrt(variance[rows][kept])
        assert np.mean(abs(error) ** 2) == pytest.approx(1, abs=0.08)
        assert abs(np.mean(error * sent[rows][kept].conj())) < 0.06


@pytest.mark.parametrize("specification", SPECIFICATIONS)
def test_zero_padded_codewords_have_finite_gradients(specification):
    codewords = torch.cat([torch.randn(2, 6), torch.zeros(2, 4)], dim=1).requires_grad_()
    channel = create_channel(specification, 5)
    received, variance = transmit_codewords(channel, codewords, np.random.default_rng(0))
    received.square().sum().backward()
    assert (received.shape, variance.shape) == ((2, 10), (2, 5))
    assert codewords.grad.isfinite().all() and codewords.grad.any()


def test_codeword_values_pair_into_symbols():
    codewords = torch.tensor([[3.0, 4.0, 0.0, -0.1]])
    channel = create_channel("rapp:smoothness=100", 200)
    received, _ = transmit_codewords(channel, codewords, np.random.default_rng(0))
    hard_limiter_gain = 0.7715  # 1 - exp(-1) + sqrt(pi) / 2 erfc(1)
    assert hard_limiter_gain * received[0] == pytest.approx([0.6, 0.8, 0, -0.1], abs=1e-3)


def test_the_amplifier_follows_rapps_formula():
    amplitudes = np.array([0, 0.1, 1, 2, 30])
    expected = 1j * amplitudes / (1 + (amplitudes / 10**0.3) ** 6) ** (1 / 6)
    channel = create_channel("rapp:backoff_db=6,smoothness=3", 5)
    np.testing.assert_allclose(channel.amplify(1j * amplitudes), expected)


def test_names_select_the_same_channels_as_the_constructor():
    assert create_channel("awgn", 5) == Channel(5)
    factory = pickle.loads(pickle.dumps(parse_channel("rician: rician_k=2, antennas=2x4")))
    assert factory(3) == Channel(3, "rician", 2, antennas=(2, 4))


def test_a_plugin_is_found_by_its_entry_point(plugin):
    channel = create_channel("attenuator:gain=0.5", 10)
    assert channel.apply(make_symbols(4), np.random.default_rng(0))[1] == pytest.approx([0.4] * 4)
    assert channel.describe() == "Attenuator, gain=0.5"


@pytest.mark.parametrize(
    ("specification", "message"),
    [
        ("tdl-f", "no channel is named 'tdl-f'; choose from awgn, .*attenuator"),
        ("rapp:backoff=3", "no parameter 'backoff'; it takes backoff_db, smoothness"),
        ("awgn:snr_db=3", "no parameter 'snr_db'; it takes erasure$"),
        ("rapp:backoff_db", "exactly one value"),
        ("rapp:backoff_db=1,backoff_db=2", "exactly one value"),
        ("rapp:backoff_db=high", "backoff_db must be a real number"),
        ("rapp:smoothness=0", "smoothness must be from"),
        ("tdl-a:doppler_hz=-1", "doppler_hz must be from"),
        ("tdl-a:subcarrier_count=1.5", "subcarrier_count must be an integer"),
        ("attenuator", "requires a value for gain"),
        ("missing", r"plug-in missing \(attenuator:Missing\) failed"),
        ("function", "is not a pcwt.ChannelModel"),
    ],
)
def test_an_invalid_specification_names_its_cause(plugin, specification, message):
    with pytest.raises(PcwtError, match=message):
        parse_channel(specification)


@pytest.mark.parametrize(
    ("propagate_symbols", "message"),
    [
        (lambda symbols: (symbols[:, 1:], 0.1), "type and shape"),
        (lambda symbols: (symbols, np.ones(3)), "broadcasts to"),
        (lambda symbols: (symbols, np.nan), "negative or NaN"),
        (lambda symbols: (symbols * np.nan, 0.1), "non-finite symbols"),
    ],
)
def test_a_channel_that_violates_the_interface_is_rejected(propagate_symbols, message):
    @dataclass(frozen=True)
    class Faulty(ChannelModel):
        def propagate(self, symbols, noise_variance, rng):
            return propagate_symbols(symbols)

    with pytest.raises(PcwtError, match=message):
        Faulty(5).apply(make_symbols(8), np.random.default_rng(0))
