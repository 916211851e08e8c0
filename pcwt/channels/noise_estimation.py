"""Blind estimation of the noise variance, for symbols without channel history."""

import numpy as np

from pcwt.symbols import check_received_power, compute_mean_power

CANDIDATE_VARIANCES = 10 ** (-np.linspace(-5, 20, 101) / 10)


def estimate_noise_variance(symbols: np.ndarray, model_log_likelihood: np.ndarray) -> float:
    """The posterior mean of the noise variance, given that the signal had unit power.

    Power above 1 is noise, but few symbols measure it imprecisely, so the estimate
    is averaged over a uniform prior on the SNR in dB. Symbols that are exactly 0 count as erased.
    `model_log_likelihood` is an additional log-likelihood of each of `CANDIDATE_VARIANCES`.
    """
    received = symbols[symbols != 0]
    check_received_power(symbols, np.where(symbols != 0, CANDIDATE_VARIANCES.max(), np.inf))
    power = compute_mean_power(received)
    variance = CANDIDATE_VARIANCES
    erased_fraction = 1 - len(received) / len(symbols)  # Makes the signal power uncertain.
    power_variance = (variance**2 + 2 * variance + erased_fraction) / len(received)
    log_likelihood = model_log_likelihood - 0.5 * (
        (power - 1 - variance) ** 2 / power_variance + np.log(power_variance)
    )
    return float(np.average(variance, weights=np.exp(log_likelihood - log_likelihood.max())))
