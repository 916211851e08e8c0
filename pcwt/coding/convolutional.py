"""Bytes to QPSK symbols and back: a CRC-32, then a rate-1/5 convolutional code."""

import zlib
from functools import lru_cache, partial

import numpy as np

from pcwt.coding.interleaving import build_interleaver
from pcwt.jit import jit_compile
from pcwt.symbols import complex_to_real, real_to_complex

GENERATORS = (0o765, 0o671, 0o513, 0o473, 0o557)
"""Constraint length 9, free distance 31. The lowest bit taps the newest input."""

_STATE_COUNT = 256
_CRC_BYTES = 4
_TAIL = bytes(1)  # returns the encoder to state 0
_LIST_SIZE = 32  # each further path is another 2^-32 chance that a wrong message passes the CRC
_OUTPUT_LEVELS = np.array(
    [
        [(-1) ** (register & taps).bit_count() for taps in GENERATORS]
        for register in range(2 * _STATE_COUNT)
    ],
    dtype=np.float32,
)
# Every generator taps both ends of the register, so a butterfly's four branches share one metric.
_BUTTERFLY_LEVELS = np.ascontiguousarray(_OUTPUT_LEVELS[:_STATE_COUNT:2].T)


def count_input_bits(byte_count: int) -> int:
    """The encoder's steps for a message of `byte_count` bytes, with its CRC and tail."""
    return 8 * (byte_count + _CRC_BYTES + len(_TAIL))


def count_coded_symbols(byte_count: int) -> int:
    """The symbols that `byte_count` bytes take without puncturing."""
    return count_input_bits(byte_count) * len(GENERATORS) // 2


def encode_bytes(message: bytes, symbol_count: int | None = None) -> np.ndarray:
    """Unit-power symbols. With `symbol_count`, the coded bits are punctured and interleaved."""
    bits = np.unpackbits(np.frombuffer(message + _compute_crc(message) + _TAIL, np.uint8))
    registers = np.convolve(bits, 2 ** np.arange(9))[: len(bits)]
    levels = _OUTPUT_LEVELS.take(registers, axis=0).ravel()
    if symbol_count is not None:
        levels = levels[_select_coded_bits(len(message), symbol_count)]
    return real_to_complex(levels * 0.5**0.5)


def decode_bytes(symbols: np.ndarray, byte_count: int | None = None) -> bytes | None:
    """The most likely message that passes the CRC, or None.

    `symbols` are weighted by their reliability, and 0 if erased. Pass the message's `byte_count`
    if they were punctured. After the best path, those that leave it at one step are tried.
    """
    soft_bits = received_bits = complex_to_real(symbols)
    if byte_count is not None:
        soft_bits = np.zeros(2 * count_coded_symbols(byte_count), np.float32)
        soft_bits[_select_coded_bits(byte_count, len(symbols))] = received_bits
    decisions = _run_viterbi(soft_bits.reshape(-1, len(GENERATORS)), _BUTTERFLY_LEVELS)
    bits, margins = _trace_back(decisions, -1)
    if (message := _extract_message(bits)) is not None:
        return message
    for step in np.argsort(margins)[: _LIST_SIZE - 1]:
        if (message := _extract_message(_trace_back(decisions, step)[0])) is not None:
            return message
    return None


@lru_cache(maxsize=64)
def _select_coded_bits(byte_count: int, symbol_count: int) -> np.ndarray:
    """The indices of the transmitted bits: whole generators in order, then part of the next."""
    step_count = count_input_bits(byte_count)
    whole_count, remainder = divmod(2 * symbol_count, step_count)
    kept = np.zeros((step_count, len(GENERATORS)), bool)
    kept[:, :whole_count] = True
    if remainder:
        kept[np.arange(remainder) * step_count // remainder, whole_count] = True
    return np.flatnonzero(kept)[build_interleaver(2 * symbol_count)]


def _compute_crc(message: bytes) -> bytes:
    return zlib.crc32(message).to_bytes(_CRC_BYTES)


def _extract_message(bits: np.ndarray) -> bytes | None:
    block = np.packbits(bits).tobytes()[: -len(_TAIL)]
    message, crc = block[:-_CRC_BYTES], block[-_CRC_BYTES:]
    return message if _compute_crc(message) == crc else None


@partial(jit_compile, fastmath=True)
def _run_viterbi(soft_bits: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each (step, state), the metric of the path whose oldest bit is 1 minus the other's."""
    half = _STATE_COUNT // 2
    decisions = np.empty((len(soft_bits), _STATE_COUNT), np.float32)
    metrics = np.full(_STATE_COUNT, -1e30, np.float32)
    metrics[0] = 0
    previous = np.empty(_STATE_COUNT, np.float32)
    branch = np.empty(half, np.float32)
    for step in range(len(soft_bits)):
        for state in range(_STATE_COUNT):
            previous[state] = metrics[state] - metrics[0]
        branch[:] = 0
        for generator in range(len(levels)):
            soft_bit = soft_bits[step, generator]
            for state in range(half):
                branch[state] += soft_bit * levels[generator, state]
        for state in range(half):
            low, high, metric = previous[state], previous[state + half], branch[state]
            metrics[2 * state] = max(low + metric, high - metric)
            metrics[2 * state + 1] = max(low - metric, high + metric)
            decisions[step, 2 * state] = (high - metric) - (low + metric)
            decisions[step, 2 * state + 1] = (high + metric) - (low - metric)
    return decisions


@jit_compile
def _trace_back(decisions: np.ndarray, detour_step: int) -> tuple[np.ndarray, np.ndarray]:
    """The input bits of the path into state 0, and the margin of its decision at each step.

    At `detour_step` it takes the losing branch.
    """
    bits = np.empty(len(decisions), np.uint8)
    margins = np.empty(len(decisions), np.float32)
    state = 0
    for step in range(len(decisions) - 1, -1, -1):
        bits[step], margins[step] = state & 1, abs(decisions[step, state])
        oldest_bit = (decisions[step, state] > 0) != (step == detour_step)
        state = (state + _STATE_COUNT * oldest_bit) >> 1
    return bits, margins
