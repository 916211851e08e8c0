"""The unbiased LMMSE receiver for flat fading and MIMO."""

import numpy as np

from pcwt.channels.arrays import Array, convert_like

_MIN_DIAGONAL_LOADING = 1e-10  # keeps the covariance invertible when there is almost no noise


def equalize_lmmse(
    received: Array, gains: np.ndarray, power: np.ndarray, noise_variance: np.ndarray
) -> tuple[Array, np.ndarray]:
    """Estimate x from y = H x + w, as x plus an uncorrelated error.

    `received` is y (uses, Nr), `gains` is H (uses, Nr, Nt), `power` is E|x|^2 (uses, Nt), and
    `noise_variance` (uses,) is that of w. The filter is H^H (H P H^H + N0 I)^-1 with each row
    scaled to unit gain. Returns the estimates and the variance of their error (noise plus the
    other streams), both (uses, Nt).
    """
    _, receive_count, transmit_count = gains.shape
    covariance = (gains * power[:, None, :]) @ gains.conj().mT
    covariance += np.maximum(noise_variance, _MIN_DIAGONAL_LOADING)[:, None, None] * np.eye(
        receive_count
    )
    filters = np.linalg.solve(covariance, gains).conj().mT
    filters /= np.einsum("utr,urt->ut", filters, gains)[:, :, None]

    leakage = np.abs(filters @ gains) ** 2 * (1 - np.eye(transmit_count))
    variance = np.einsum("uts,us->ut", leakage, power)
    variance += noise_variance[:, None] * np.sum(np.abs(filters) ** 2, axis=2)
    return (convert_like(filters, received) * received[:, None, :]).sum(-1), variance
