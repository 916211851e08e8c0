"""Soft detection against learned codewords."""

import torch
from torch import Tensor, nn

_PARAMETER_SCALE = 4  # Parameters are stored divided by this, which raises their learning rate.
_COMPONENT_VARIANCE = 0.1  # The variance of a symbol about its component's mean, without noise.
_MIN_RELATIVE_LOGIT = -30  # Lower logits give denormal numbers, which are slow on a CPU.


class GaussianMixturePrior(nn.Module):
    """A Gaussian mixture over codewords. Returns the posterior mean of per-component features.

    At small n, the optimal estimate is a mixture over the shapes that might have been sent, which
    an MLP is slow to learn.

    The methods take `values` (B, n), each symbol's linear `snr` (B, n / 2), and the `knots`
    (B, knot_count) that encode n.
    """

    def __init__(self, component_count: int, n_max: int, width: int, knot_count: int) -> None:
        super().__init__()
        self.codewords = nn.Parameter(0.4 / _PARAMETER_SCALE * torch.randn(component_count, n_max))
        self.log_prior = nn.Parameter(torch.zeros(knot_count, component_count))
        self.features = nn.Parameter(torch.zeros(component_count, width))

    def forward(self, values: Tensor, snr: Tensor, knots: Tensor) -> Tensor:
        codewords, log_prior = self.codewords.detach(), self.log_prior.detach()
        logits = _compute_logits(values, _compute_precision(snr), knots, codewords, log_prior)
        return 2 * _PARAMETER_SCALE * logits.softmax(dim=1) @ self.features

    def compute_log_likelihood(self, values: Tensor, snr: Tensor, knots: Tensor) -> Tensor:
        """The log-likelihood (B,) up to a constant. It alone gives `codewords` a gradient."""
        values, precision = values.detach(), _compute_precision(snr)
        logits = _compute_logits(values, precision, knots, self.codewords, self.log_prior)
        common_terms = precision.where(precision > 0, 1).log() / 2 - precision * values.square()
        return logits.logsumexp(dim=1) + common_terms.sum(dim=1)


def _compute_precision(snr: Tensor) -> Tensor:
    return (snr / (1 + _COMPONENT_VARIANCE * snr)).repeat_interleave(2, dim=1)


def _compute_logits(
    values: Tensor, precision: Tensor, knots: Tensor, codewords: Tensor, log_prior: Tensor
) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):
        codewords = _PARAMETER_SCALE * codewords[:, : values.shape[1]]
        logits = (2 * precision * values) @ codewords.T - precision @ codewords.square().T
        logits = logits + (knots @ log_prior).log_softmax(dim=1)
        return logits.maximum(logits.detach().amax(dim=1, keepdim=True) + _MIN_RELATIVE_LOGIT)
