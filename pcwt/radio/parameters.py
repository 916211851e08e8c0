"""The rates and constants of a link. Importing this module loads no signal processing."""

from dataclasses import dataclass

from pcwt.arguments import require_real
from pcwt.errors import PcwtError

DEFAULT_SAMPLES_PER_SYMBOL = 4
ROLL_OFF = 0.25
FORMAT_VERSION = 2
"""Of the bursts that pcwt transmits."""


def validate_samples_per_symbol(samples_per_symbol: float) -> float:
    """Reject a rate that aliases the pulse, or one so high that it is probably a mistake."""
    rate = require_real(samples_per_symbol, "samples_per_symbol")
    if not 2 <= rate <= 256:
        raise PcwtError(f"the sample rate must be 2 to 256 samples per symbol; got {rate:g}")
    return rate


@dataclass(frozen=True)
class LinkRates:
    samples_per_symbol: float
    sample_rate_hz: float | None

    def format_frequency_offset(self, offset: float) -> str:
        """`offset` is a fraction of the symbol rate."""
        text = f"{offset:+z.2%} of the symbol rate"
        if self.sample_rate_hz is None:
            return text
        return f"{text} ({offset * self.sample_rate_hz / self.samples_per_symbol:+z,.0f} Hz)"


def resolve_rates(
    samples_per_symbol: float | None,
    sample_rate_hz: float | None,
    symbol_rate_hz: float | None,
    default_samples_per_symbol: float | None = None,
) -> LinkRates:
    """The rates from whichever are given."""
    for name, rate_hz in (("sample_rate_hz", sample_rate_hz), ("symbol_rate_hz", symbol_rate_hz)):
        if rate_hz is not None and not 1 <= rate_hz <= 1e12:
            raise PcwtError(f"`{name}` must be from 1 to 1e12 Hz; got {rate_hz:g}")
    if symbol_rate_hz is not None:
        if samples_per_symbol is not None:
            raise PcwtError("pass either `symbol_rate_hz` or `samples_per_symbol`, not both")
        if sample_rate_hz is None:
            raise PcwtError("`symbol_rate_hz` needs `sample_rate_hz`")
        samples_per_symbol = sample_rate_hz / symbol_rate_hz
    if samples_per_symbol is None:
        samples_per_symbol = default_samples_per_symbol or DEFAULT_SAMPLES_PER_SYMBOL
    return LinkRates(validate_samples_per_symbol(samples_per_symbol), sample_rate_hz)
