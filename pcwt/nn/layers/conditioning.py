"""Conditioning a network on n and on the channel, for models that support a range of n.

A scalar is encoded as its linear interpolation weights over evenly spaced knots.
"""

import math

import torch
from torch import Tensor

SNR_KNOT_COUNT = 7
_SNR_KNOT_RANGE_DB = (-8, 22)
_NOISE_VARIANCE_FLOOR = 1e-3  # Limits the SNR to 30 dB.
_CORRECTION_FADE_START, _CORRECTION_FADE_END = 16, 48  # Effective symbol counts.


def encode_n(
    n: int | Tensor, like: Tensor, n_min: int, n_max: int, knot_count: int
) -> tuple[Tensor, Tensor]:
    """Return each cloud's n (B,) and its weights (B, knot_count) over log-spaced knots.

    `like` gives the batch size and the device.
    """
    n_per_cloud = torch.as_tensor(n, device=like.device).expand(len(like))
    log_range = max(math.log(n_max / n_min), 1e-9)
    return n_per_cloud, _compute_knot_weights((n_per_cloud / n_min).log() / log_range, knot_count)


def compute_symbol_snr(variance: Tensor, n_per_cloud: Tensor) -> Tensor:
    """The linear SNR (B, symbols) of noise `variance`; 0 for an erased or padding symbol."""
    indices = torch.arange(variance.shape[1], device=variance.device)
    return (indices < n_per_cloud.unsqueeze(1) // 2) / (variance + _NOISE_VARIANCE_FLOOR)


def encode_snr(snr: Tensor, n_per_cloud: Tensor) -> tuple[Tensor, Tensor]:
    """Return the effective symbol count (B,) and knot weights (B, SNR_KNOT_COUNT) of `snr`.

    The effective symbol count is the sum of SNR / (1 + SNR) over each cloud's symbols, with SNR
    linear. The knots encode the uniform SNR that gives the same count.
    """
    effective_symbol_count = (snr / (1 + snr)).sum(dim=1)
    snr_db = (effective_symbol_count * 2 / n_per_cloud).logit(1e-3) * 10 / math.log(10)
    low_db, high_db = _SNR_KNOT_RANGE_DB
    position = (snr_db - low_db) / (high_db - low_db)
    return effective_symbol_count, _compute_knot_weights(position, SNR_KNOT_COUNT)


def compute_correction_weight(effective_symbol_count: Tensor) -> Tensor:
    """The weight (B,) of the learned allocation correction: 1 up to a count of 16, 0 from 48."""
    fade_length = _CORRECTION_FADE_END - _CORRECTION_FADE_START
    return ((_CORRECTION_FADE_END - effective_symbol_count) / fade_length).clamp(0, 1)


def compute_score_function_weight(loss_warmup: Tensor | float) -> Tensor | float:
    """0 for the first quarter of the warm-up, then rising linearly to 1 at its end.

    Until the reconstructions are roughly right, this gradient's variance only slows training.
    """
    ramp = (4 * loss_warmup - 1) / 3
    return ramp.clamp(min=0) if isinstance(ramp, Tensor) else max(ramp, 0.0)


def _compute_knot_weights(position: Tensor, knot_count: int) -> Tensor:
    """Interpolation weights (B, knot_count) of `position` (B,), which is clamped to [0, 1]."""
    knots = torch.arange(knot_count, device=position.device)
    return (1 - (position.clamp(0, 1).unsqueeze(1) * (knot_count - 1) - knots).abs()).clamp(min=0)
