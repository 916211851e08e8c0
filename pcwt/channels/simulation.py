"""Applying a simulated channel to a `SymbolFile`."""

from dataclasses import replace

import numpy as np

from pcwt.channels.base import ChannelModel
from pcwt.channels.channel import create_noise_generator
from pcwt.errors import PcwtError
from pcwt.symbols import SymbolFile, check_unit_power, validate_noise_variance, validate_symbols


def send(
    sent: SymbolFile, channel: ChannelModel, seed: int | None = None, label: str = "."
) -> SymbolFile:
    """The received symbols and their noise variances. Each `label` gets independent noise."""
    if not isinstance(sent, SymbolFile):
        raise PcwtError(f"the symbols to send must be a SymbolFile; got {type(sent).__name__}")
    if not isinstance(channel, ChannelModel):
        raise PcwtError(f"channel must be a ChannelModel, such as Channel(5); got {channel!r}")
    symbols = np.asarray(sent.symbols)
    symbol_count = len(validate_symbols(symbols, "SymbolFile"))
    variance = validate_noise_variance(sent.noise_variance, symbol_count)
    if variance is None:
        check_unit_power(symbols)
    symbols, variance = channel.apply(
        symbols, create_noise_generator(seed, symbols, label), variance
    )
    return replace(sent, symbols=symbols, noise_variance=variance)
