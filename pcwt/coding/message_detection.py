"""Ranking the frame formats that a received array may hold, by their signatures."""

from functools import lru_cache

import numpy as np

from pcwt.coding.message_format import PROTECTION_CLASSES, FrameFormat, list_formats
from pcwt.coding.message_sequences import compute_indices, generate_signatures

# A class above the estimated SNR, by more than the estimate's error, is unlikely to be decodable.
_SNR_TOLERANCE_DB = 2.0
_PENALTY_NATS_PER_DB = 2.0
# No single symbol may exclude a format, even if its noise variance is given as 0.
_MIN_NOISE_VARIANCE = 0.1
# An underestimated variance harms the ranking and an overestimated one does not, so add 1 dB.
_VARIANCE_MARGIN = 1.26


def rank_formats(symbols: np.ndarray, noise_variance: np.ndarray) -> list[FrameFormat]:
    """The formats that fit in `symbols`, the most likely first.

    The score is the log-likelihood ratio of the format's signature against unit-power Gaussian
    symbols. `symbols` must be finite and `noise_variance` positive.
    """
    mean_snr_db = 10 * np.log10(np.mean(1 / noise_variance) + 1e-9)
    formats: list[FrameFormat] = []
    scores = []
    for class_formats, indices, signatures in _tabulate_signatures(len(symbols)):
        received = symbols[indices].astype(np.complex128)
        precision = 1 / np.maximum(_VARIANCE_MARGIN * noise_variance[indices], _MIN_NOISE_VARIANCE)
        power = np.abs(received) ** 2
        offset = np.log1p(precision) + power * precision / (1 + precision) - (power + 1) * precision
        correlations = signatures @ (np.sqrt(2) * precision * received).view(np.float64)
        excess_db = class_formats[0].protection.snr_db - mean_snr_db - _SNR_TOLERANCE_DB
        scores.extend(correlations + offset.sum() - _PENALTY_NATS_PER_DB * max(excess_db, 0))
        formats.extend(class_formats)
    return [formats[index] for index in np.argsort(scores, kind="stable")[::-1]]


@lru_cache(maxsize=8)
def _tabulate_signatures(
    symbol_count: int,
) -> list[tuple[list[FrameFormat], np.ndarray, np.ndarray]]:
    """For each class that fits: its formats, its signature's indices, and one row of ±1 each."""
    table = []
    for protection in PROTECTION_CLASSES:
        if formats := list_formats(protection, symbol_count):
            length = formats[0].signature_symbol_count
            bits = generate_signatures(protection.snr_db, len(formats), length)
            table.append((formats, compute_indices(0, length, symbol_count), 1.0 - 2.0 * bits))
    return table
