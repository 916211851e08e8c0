"""A digital message inside an array of otherwise analog unit-power symbols.

The message is QPSK: a signature that identifies its frame format, then polar codewords, each
interleaved, scrambled and protected by a CRC-32. The receiver is told neither the length nor the
SNR: it ranks the formats by their signatures and tries the most likely against the CRC.
"""

import zlib
from functools import lru_cache

import numpy as np

from pcwt.coding.message_detection import rank_formats
from pcwt.coding.message_format import CRC_BYTE_COUNT, FrameFormat, select_format
from pcwt.coding.message_sequences import (
    compute_indices,
    generate_interleaver,
    generate_scrambler,
    generate_signatures,
)
from pcwt.coding.polar import PolarCode, construct_code
from pcwt.errors import PcwtError

# At most 32 * (1 + 8 + 64) words meet a 32-bit CRC, so an array that cannot be decoded yields a
# wrong payload with a probability below 6e-7.
_LIST_SIZES = (1, 8, 64)
_MAX_CANDIDATE_COUNT = 32
# Longer arrays have longer codewords to try, but also longer signatures, so they try fewer.
_MIN_CANDIDATE_COUNT = 8
_CANDIDATE_SYMBOL_BUDGET = 32768
_MIN_NOISE_VARIANCE = 1e-3


class MessageLostError(PcwtError):
    """No message in the received symbols passes its CRC."""


def count_message_symbols(byte_count: int, snr_db: float, symbol_count: int) -> int:
    """How many of `symbol_count` symbols a payload of `byte_count` bytes takes.

    The result never falls as `byte_count` rises. It exceeds `symbol_count` if the payload does not
    fit. `snr_db` is rounded down to a protection class; below the lowest, it raises PcwtError.
    """
    return select_format(byte_count, snr_db, symbol_count).message_symbol_count


def encode_message(
    payload: bytes, snr_db: float, symbol_count: int, key: bytes
) -> tuple[np.ndarray, np.ndarray]:
    """The message's distinct indices below `symbol_count`, and its unit-modulus complex64 symbols.

    Over AWGN at `snr_db`, at most 5e-4 of messages are lost. `key` seeds the CRC: it is not
    transmitted, and the receiver needs the same.
    """
    frame_format = select_format(len(payload), snr_db, symbol_count)
    if frame_format.message_symbol_count > symbol_count:
        raise PcwtError(
            f"A payload of {len(payload)} bytes at snr_db={snr_db:g} takes "
            f"{frame_format.message_symbol_count} symbols, but symbol_count is {symbol_count}."
        )
    code, interleaver, scrambler = _build_block_code(frame_format)
    signatures = generate_signatures(
        frame_format.protection.snr_db,
        frame_format.length_index + 1,
        frame_format.signature_symbol_count,
    )
    parts = [signatures[-1]]
    size = frame_format.block_byte_count
    for block_index in range(frame_format.block_count):
        block = payload[block_index * size : (block_index + 1) * size].ljust(size, b"\0")
        word = block + _compute_crc(block, key, frame_format, block_index)
        codeword = code.encode(np.unpackbits(np.frombuffer(word, np.uint8)))
        parts.append(codeword[interleaver] ^ scrambler)
    amplitudes = np.array([1, -1], np.float32) * np.float32(0.5**0.5)
    symbols = amplitudes[np.concatenate(parts)].view(np.complex64)
    return compute_indices(0, len(symbols), symbol_count), symbols


def decode_message(
    symbols: np.ndarray, noise_variance: np.ndarray | float, key: bytes
) -> tuple[bytes, np.ndarray]:
    """The payload, possibly with trailing zero bytes, and the indices of the message's symbols.

    `symbols` is the whole equalized array, (symbol_count,). `noise_variance` is the complex noise
    variance of each symbol, or of all: 0 is noiseless and inf is erased. A symbol that is not
    finite counts as erased. Raises MessageLostError if no message passes its CRC.
    """
    if not np.all(np.greater_equal(noise_variance, 0)):
        raise PcwtError("noise_variance must not be negative or NaN.")
    is_finite = np.isfinite(symbols)
    symbols = np.where(is_finite, symbols, 0)
    variances = np.where(is_finite, np.maximum(noise_variance, _MIN_NOISE_VARIANCE), np.inf)
    candidate_count = _CANDIDATE_SYMBOL_BUDGET // max(len(symbols), 1)
    candidate_count = min(max(candidate_count, _MIN_CANDIDATE_COUNT), _MAX_CANDIDATE_COUNT)
    candidates = rank_formats(symbols, variances)[:candidate_count]
    for list_size in _LIST_SIZES:
        for frame_format in candidates:
            block = _decode_block(symbols, variances, key, frame_format, 0, (list_size,))
            if block is not None:
                payload = block + _decode_remaining_blocks(symbols, variances, key, frame_format)
                return payload, compute_indices(0, frame_format.message_symbol_count, len(symbols))
    raise MessageLostError(
        f"No message in the {len(symbols)} symbols passes its CRC: the SNR is too low, or the "
        "message was encoded with another key."
    )


def _decode_remaining_blocks(
    symbols: np.ndarray, variances: np.ndarray, key: bytes, frame_format: FrameFormat
) -> bytes:
    """The payload after the first block, whose CRC has confirmed `frame_format`."""
    blocks = []
    for block_index in range(1, frame_format.block_count):
        block = _decode_block(symbols, variances, key, frame_format, block_index, _LIST_SIZES)
        if block is None:
            raise MessageLostError(
                f"Block {block_index + 1} of the message's {frame_format.block_count} fails its "
                f"CRC: the message was encoded for an SNR of {frame_format.protection.snr_db} dB."
            )
        blocks.append(block)
    return b"".join(blocks)


def _decode_block(
    symbols: np.ndarray,
    variances: np.ndarray,
    key: bytes,
    frame_format: FrameFormat,
    block_index: int,
    list_sizes: tuple[int, ...],
) -> bytes | None:
    """The block's payload from the first of `list_sizes` that passes the CRC, or None."""
    code, interleaver, scrambler = _build_block_code(frame_format)
    start = frame_format.signature_symbol_count + block_index * frame_format.block_symbol_count
    indices = compute_indices(start, start + frame_format.block_symbol_count, len(symbols))
    weighted = (symbols[indices].astype(np.complex128) * (1 / variances[indices])).view(np.float64)
    llrs = np.empty_like(weighted)
    llrs[interleaver] = np.where(scrambler, -weighted, weighted)
    for list_size in list_sizes:
        for row in np.packbits(code.decode(llrs, list_size), axis=1):
            word = row.tobytes()
            block, crc = word[:-CRC_BYTE_COUNT], word[-CRC_BYTE_COUNT:]
            if crc == _compute_crc(block, key, frame_format, block_index):
                return block
    return None


@lru_cache(maxsize=2 * _MAX_CANDIDATE_COUNT)
def _build_block_code(frame_format: FrameFormat) -> tuple[PolarCode, np.ndarray, np.ndarray]:
    """The polar code, the interleaver and the scrambler of every block of `frame_format`."""
    protection = frame_format.protection
    information_count = 8 * (frame_format.block_byte_count + CRC_BYTE_COUNT)
    coded_count = 2 * frame_format.block_symbol_count
    return (
        construct_code(information_count, coded_count, protection.bhattacharyya_ppm),
        generate_interleaver(coded_count),
        generate_scrambler(protection.snr_db, frame_format.length_index, coded_count),
    )


def _compute_crc(block: bytes, key: bytes, frame_format: FrameFormat, block_index: int) -> bytes:
    """The CRC-32 of `key`, the format, the block's index and the block."""
    header = b" %d %d %d " % (
        frame_format.protection.snr_db,
        frame_format.length_index,
        block_index,
    )
    return zlib.crc32(key + header + block).to_bytes(CRC_BYTE_COUNT, "big")
