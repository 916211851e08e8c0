"""Transmission of bits through 5G LDPC and QAM, and the selection of the code rate."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from pcwt.bench.method import MethodUnavailableError, OperatingPoint
from pcwt.bench.samples import Sample
from pcwt.channels.base import ChannelModel
from pcwt.channels.channel import Channel
from pcwt.symbols import sample_complex_noise, snr_db_to_noise_variance

_MIN_BLOCK_BITS, _MAX_BLOCK_BITS = 12, 3840  # Both base graphs support this range at any rate.
_MIN_CODE_RATE, _MAX_CODE_RATE = 1 / 5, 0.92
_BITS_PER_SYMBOL = (2, 4, 6, 8)
_CAPACITY_FRACTIONS = 0.85 * 0.94 ** np.arange(40)
_BATCH_BLOCK_COUNT, _BATCH_COUNT, _TARGET_ERROR_COUNT = 32, 10, 24
_MAX_FRAME_ERROR_RATE = 0.01
_CALIBRATION_SYMBOL_COUNT = 8192


class ModulationCodingScheme(NamedTuple):
    """A frame of `block_count` code blocks, whose symbols are interleaved."""

    block_bits: int
    block_symbols: int
    bits_per_symbol: int
    block_count: int

    @property
    def bit_count(self) -> int:
        return self.block_bits * self.block_count

    def encode(self, messages: np.ndarray) -> np.ndarray:
        """Map bits (B, `bit_count`) to symbols (B, `block_symbols` * `block_count`)."""
        blocks = self._get_code().transmit(messages.reshape(-1, self.block_bits))
        return blocks.reshape(len(messages), self.block_count, -1).mT.reshape(len(messages), -1)

    def decode(
        self, symbols: np.ndarray, variance: np.ndarray, channel: ChannelModel
    ) -> np.ndarray:
        """The bits (B, `bit_count`) that the output of `channel` decodes to."""
        gain, variance_scale = _calibrate_demapper(self._replace(block_count=1), channel)

        def deinterleave(frames: np.ndarray) -> np.ndarray:
            blocks = frames.reshape(len(frames), -1, self.block_count).mT
            return blocks.reshape(-1, self.block_symbols)

        bits = self._get_code().receive(
            deinterleave(symbols / gain), deinterleave(variance * variance_scale)
        )
        return bits.reshape(len(symbols), -1)

    def _get_code(self) -> Any:
        from pcwt.coding.ldpc import get_coded_qam

        return get_coded_qam(self.block_bits, self.block_symbols, self.bits_per_symbol)


class LdpcLink:
    """Selects one scheme for each n and channel, at `design_snr_db`, and uses it at every SNR.

    With `estimate_cd`, the source's CD as a function of its bits, the scheme minimizes the
    expected CD. Without it, the scheme is the fastest with a frame error rate of at most 1%.
    """

    def __init__(
        self, design_snr_db: float, estimate_cd: Callable[[int], float] | None = None
    ) -> None:
        if find_spec("sionna") is None:
            raise MethodUnavailableError("requires Sionna: pip install sionna-no-rt")
        self.design_snr_db, self._estimate_cd = design_snr_db, estimate_cd
        self._schemes: dict[tuple[int, ChannelModel], ModulationCodingScheme] = {}

    def get_settings(self, operating_point: OperatingPoint) -> dict[str, Any]:
        import sionna

        scheme = self.get_scheme(operating_point)
        return {
            "design_snr_db": self.design_snr_db,
            "bits": scheme.bit_count,
            "qam": 2**scheme.bits_per_symbol,
            "sionna": sionna.__version__,
        }

    def get_scheme(self, operating_point: OperatingPoint) -> ModulationCodingScheme:
        channel = replace(operating_point.channel, snr_db=self.design_snr_db)
        key = operating_point.n // 2, channel
        if key not in self._schemes:
            if (scheme := self._select_scheme(*key)) is None:
                raise MethodUnavailableError(
                    f"no 5G LDPC code fits so few symbols at {self.design_snr_db:g} dB; "
                    "increase `n` or `design_snr_db`"
                )
            self._schemes[key] = scheme
        return self._schemes[key]

    def deliver_messages(
        self, samples: Sequence[Sample], messages: Sequence[np.ndarray], point: OperatingPoint
    ) -> np.ndarray:
        """Transmit each sample's bits, padded with zeros. Returns which arrive without error."""
        scheme = self.get_scheme(point)
        padded = np.stack([np.pad(bits, (0, scheme.bit_count - len(bits))) for bits in messages])
        padded = padded.astype(int)
        received = point.transmit_symbols(samples, list(scheme.encode(padded)))
        return (scheme.decode(*received, point.channel) == padded).all(axis=1)

    def _select_scheme(
        self, symbol_count: int, channel: ChannelModel
    ) -> ModulationCodingScheme | None:
        candidates = _list_candidates(symbol_count, channel)
        if self._estimate_cd is None:
            return next((scheme for scheme in candidates if _is_reliable(scheme, channel)), None)
        best_scheme, best_cd, outage_cd = None, math.inf, self._estimate_cd(0)
        for scheme in candidates:
            delivered_cd = self._estimate_cd(scheme.bit_count)
            if delivered_cd >= best_cd:
                break
            error_rate = _simulate_frame_error_rate(scheme, channel, _TARGET_ERROR_COUNT)
            expected_cd = delivered_cd + error_rate * (outage_cd - delivered_cd)
            if expected_cd < best_cd:
                best_scheme, best_cd = scheme, expected_cd
        return best_scheme


def _list_candidates(symbol_count: int, channel: ChannelModel) -> Iterator[ModulationCodingScheme]:
    """In descending order of bits, each with the two smallest QAM orders that can carry it."""
    max_bit_count = symbol_count * min(_bound_spectral_efficiency(channel), _BITS_PER_SYMBOL[-1])
    bit_counts = {round(fraction * max_bit_count) for fraction in _CAPACITY_FRACTIONS}
    for bit_count in sorted(bit_counts, reverse=True):
        if bit_count < _MIN_BLOCK_BITS:
            return
        block_count = math.ceil(bit_count / _MAX_BLOCK_BITS)
        block_bits, block_symbols = bit_count // block_count, symbol_count // block_count
        orders = [
            order
            for order in _BITS_PER_SYMBOL
            if _MIN_CODE_RATE <= block_bits / block_symbols / order <= _MAX_CODE_RATE
        ]
        for order in orders[:2]:
            yield ModulationCodingScheme(block_bits, block_symbols, order, block_count)


def _bound_spectral_efficiency(channel: ChannelModel) -> float:
    """The bits per symbol at which the search starts: AWGN capacity, plus any combining gain."""
    snr = 1 / snr_db_to_noise_variance(channel.snr_db)
    if isinstance(channel, Channel):
        return math.log2(1 + channel.antennas[1] * snr)
    rng = np.random.default_rng(0)
    _, variance = channel.apply(sample_complex_noise((64, 128), rng), rng)
    return max(math.log2(1 + snr), float(np.log2(1 + 1 / variance.clip(1e-9)).mean()))


@cache
def _is_reliable(scheme: ModulationCodingScheme, channel: ChannelModel) -> bool:
    frame_count = _BATCH_COUNT * math.ceil(_BATCH_BLOCK_COUNT / scheme.block_count)
    error_limit = math.floor(_MAX_FRAME_ERROR_RATE * frame_count) + 1
    return _simulate_frame_error_rate(scheme, channel, error_limit) <= _MAX_FRAME_ERROR_RATE


def _simulate_frame_error_rate(
    scheme: ModulationCodingScheme, channel: ChannelModel, error_limit: int
) -> float:
    """The fraction of random messages that fail. Stops early at `error_limit` failures."""
    rng = np.random.default_rng(0)
    batch_size = math.ceil(_BATCH_BLOCK_COUNT / scheme.block_count)
    errors: list[bool] = []
    while len(errors) < _BATCH_COUNT * batch_size and sum(errors) < error_limit:
        messages = rng.integers(2, size=(batch_size, scheme.bit_count))
        outputs = [channel.apply(symbols, rng) for symbols in scheme.encode(messages)]
        received, variance = map(np.stack, zip(*outputs, strict=True))
        errors.extend((scheme.decode(received, variance, channel) != messages).any(axis=1))
    return sum(errors) / len(errors)


@cache
def _calibrate_demapper(
    scheme: ModulationCodingScheme, channel: ChannelModel
) -> tuple[complex, float]:
    """The residual gain on this constellation, and the true error variance over the stated one.

    A nonlinear channel states both for Gaussian symbols, which would handicap QAM.
    """
    if isinstance(channel, Channel):
        return 1, 1
    rng = np.random.default_rng(0)
    frame_count = math.ceil(_CALIBRATION_SYMBOL_COUNT / scheme.block_symbols)
    sent = scheme.encode(rng.integers(2, size=(frame_count, scheme.bit_count)))
    received, variance = channel.apply(sent, rng)
    weights = 1 / variance.clip(1e-9)
    correlation = np.sum(weights * received * sent.conj())
    if not correlation:
        return 1, 1
    gain = complex(correlation / np.sum(weights * np.abs(sent) ** 2))
    errors = weights * np.abs(received / gain - sent) ** 2
    return gain, max(float(errors[weights > 0].mean()), 1e-9)
