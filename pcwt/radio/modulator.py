"""Symbol files to baseband samples that a radio can transmit."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil

import numpy as np

from pcwt.arguments import require_integer
from pcwt.errors import PcwtError
from pcwt.radio.burst import FrameLayout
from pcwt.radio.format_v2 import (
    LIGHT_PROFILE,
    LIGHT_PROFILE_SNR_DB,
    MAX_FRAME_SYMBOL_COUNT,
    MAX_PAYLOAD_SYMBOL_COUNT,
    ROBUST_PROFILE,
)
from pcwt.radio.parameters import DEFAULT_SAMPLES_PER_SYMBOL, validate_samples_per_symbol
from pcwt.radio.pulse import apply_pulse_shaping
from pcwt.symbols import SymbolFile, check_unit_power, snr_db_to_noise_variance, validate_symbols

PEAK_AMPLITUDE = 0.9
"""Of full scale, leaving room for the overshoot of a radio's interpolation filters."""

RMS_AMPLITUDE = 0.25
"""Of a stream, whose peak is not known in advance. It allows a PAPR of 11.1 dB."""

MAX_FRAMES_PER_BURST = 32
"""More would save little, and a burst is recovered or lost as a whole."""

MAX_SEGMENT_SYMBOL_COUNT = 8192
"""A longer frame is split evenly over several bursts."""


@dataclass(frozen=True, eq=False)
class Burst:
    samples: np.ndarray
    """complex64."""
    layout: FrameLayout
    is_continuation: bool
    """Whether it continues the frame of the burst before, which it must follow without a gap."""


@dataclass(frozen=True, eq=False)
class Transmission:
    """One or more bursts, back to back."""

    samples: np.ndarray
    """complex64, with a largest magnitude of `PEAK_AMPLITUDE`."""
    samples_per_symbol: float
    bursts: list[Burst]
    """Their samples are views of `samples`."""

    def count_symbols(self) -> dict[str, int]:
        """The symbols of the payload, preamble, header, manifest and pilots."""
        counts: Counter[str] = Counter()
        for burst in self.bursts:
            counts.update(burst.layout.count_symbols())
        return dict(counts)


class Modulator:
    """Modulates frames as they come, at `RMS_AMPLITUDE`."""

    def __init__(
        self, samples_per_symbol: float = DEFAULT_SAMPLES_PER_SYMBOL, snr_db: float | None = None
    ) -> None:
        """From an `snr_db` of 10, the bursts have the light preamble and code."""
        self.samples_per_symbol = validate_samples_per_symbol(samples_per_symbol)
        self.profile = ROBUST_PROFILE
        if snr_db is not None:
            snr_db_to_noise_variance(snr_db)
            if snr_db >= LIGHT_PROFILE_SNR_DB:
                self.profile = LIGHT_PROFILE

    def modulate_group(self, files: Sequence[SymbolFile], frame_number: int) -> Iterator[Burst]:
        """One burst that carries `files`, or several if the only file is long."""
        segments: Sequence[slice | None] = [None]
        if (length := len(files[0].symbols)) > MAX_SEGMENT_SYMBOL_COUNT:
            count = ceil(length / MAX_SEGMENT_SYMBOL_COUNT)
            edges = [index * length // count for index in range(count + 1)]
            segments = [slice(start, stop) for start, stop in pairwise(edges)]
        for index, segment in enumerate(segments):
            symbols, layout = self.profile.build_burst(files, frame_number, segment)
            samples = apply_pulse_shaping(symbols, self.samples_per_symbol)
            samples *= min(RMS_AMPLITUDE, PEAK_AMPLITUDE / abs(samples).max())
            yield Burst(samples, layout, is_continuation=index > 0)


def check_transmittable(file: SymbolFile) -> None:
    """Reject symbols whose noise the demodulator would misjudge, or that no frame can hold."""
    if not isinstance(file, SymbolFile):
        raise PcwtError(f"each item of files must be a SymbolFile; got {type(file).__name__}")
    if file.noise_variance is not None:
        raise PcwtError("the symbols have already crossed a channel; modulate those from encode")
    symbols = validate_symbols(np.asarray(file.symbols), "SymbolFile")
    if len(symbols) > MAX_FRAME_SYMBOL_COUNT:
        raise PcwtError(
            f"a frame must have 1 to {MAX_FRAME_SYMBOL_COUNT:,} symbols; got {len(symbols):,}"
        )
    check_unit_power(symbols)


def modulate(
    files: Iterable[SymbolFile],
    samples_per_symbol: float = DEFAULT_SAMPLES_PER_SYMBOL,
    *,
    snr_db: float | None = None,
    frames_per_burst: int = MAX_FRAMES_PER_BURST,
) -> Transmission:
    """Put frames, numbered from 0, into as few bursts as hold them.

    `snr_db` is the lowest SNR that the link must survive. From 10 dB the overhead is smaller.
    """
    modulator = Modulator(samples_per_symbol, snr_db)
    if not 1 <= require_integer(frames_per_burst, "frames_per_burst") <= MAX_FRAMES_PER_BURST:
        raise PcwtError(
            f"`frames_per_burst` must be from 1 to {MAX_FRAMES_PER_BURST}; got {frames_per_burst}"
        )
    if not isinstance(files, Iterable):
        raise PcwtError(f"files must be a list of SymbolFile; got {type(files).__name__}")
    files = list(files)
    if not files:
        raise PcwtError("there are no symbols to modulate")
    for file in files:
        check_transmittable(file)

    bursts: list[Burst] = []
    frame_number = 0
    for group in _group_frames(files, frames_per_burst):
        bursts += modulator.modulate_group(group, frame_number)
        frame_number += len(group)
    samples = np.concatenate([burst.samples for burst in bursts])
    samples *= PEAK_AMPLITUDE / abs(samples).max()
    views = np.split(samples, np.cumsum([len(burst.samples) for burst in bursts[:-1]], dtype=int))
    bursts = [replace(burst, samples=view) for burst, view in zip(bursts, views, strict=True)]
    return Transmission(samples, modulator.samples_per_symbol, bursts)


def _group_frames(files: Sequence[SymbolFile], max_count: int) -> Iterator[list[SymbolFile]]:
    group = [files[0]]
    for file in files[1:]:
        lengths = [len(member.symbols) for member in (*group, file)]
        fits = sum(lengths) <= MAX_PAYLOAD_SYMBOL_COUNT and max(lengths) <= MAX_SEGMENT_SYMBOL_COUNT
        if len(group) == max_count or not fits:
            yield group
            group = []
        group.append(file)
    yield group
