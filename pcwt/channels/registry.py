"""Channels by name: the built-in ones, and those of the entry-point group `pcwt.channels`."""

import re
from ast import literal_eval
from dataclasses import MISSING, fields
from functools import partial
from typing import Any

from pcwt.channels.base import ChannelFactory, ChannelModel
from pcwt.channels.channel import Channel
from pcwt.channels.rapp import RappChannel
from pcwt.channels.tdl import DELAY_PROFILES, TdlChannel
from pcwt.errors import PcwtError

ENTRY_POINT_GROUP = "pcwt.channels"
# Each name's class, and the fields that the name fixes.
_BUILTIN_CHANNELS: dict[str, tuple[type[ChannelModel], dict[str, Any]]] = {
    "awgn": (
        Channel,
        {"fading": "none", "block": 1, "antennas": (1, 1), "pilots": 0}
        | {"rician_k": Channel.rician_k},
    ),
    "rayleigh": (Channel, {"fading": "rayleigh", "rician_k": Channel.rician_k}),
    "rician": (Channel, {"fading": "rician"}),
    **{f"tdl-{name.lower()}": (TdlChannel, {"profile": name}) for name in DELAY_PROFILES},
    "rapp": (RappChannel, {}),
}


def create_channel(specification: str, snr_db: float) -> ChannelModel:
    """The channel that `NAME[:key=value,...]` specifies, at `snr_db`."""
    return parse_channel(specification)(snr_db)


def parse_channel(specification: str) -> ChannelFactory:
    """Validate `NAME[:key=value,...]`, and return a picklable function from SNR to channel."""
    if not isinstance(specification, str):
        raise PcwtError(f"a channel is specified as NAME[:key=value,...]; got {specification!r}")
    name, _, assignments = (part.strip() for part in specification.partition(":"))
    channel_class, fixed = _BUILTIN_CHANNELS.get(name) or (_load_plugin(name), {})
    parameters = {f.name: f for f in fields(channel_class) if f.name not in {"snr_db", *fixed}}
    values: dict[str, Any] = {}
    for assignment in assignments.split(",") if assignments else ():
        key, _, text = (part.strip() for part in assignment.partition("="))
        if key not in parameters:
            raise PcwtError(
                f"the channel {name} has no parameter {key!r}; "
                f"it takes {', '.join(parameters) or 'none'}"
            )
        if not text or key in values:
            raise PcwtError(f"the channel {name} needs exactly one value for {key}, as {key}=VALUE")
        values[key] = text if parameters[key].type in (str, "str") else _parse_value(text)
    for key, field in parameters.items():
        if key not in values and field.default is MISSING and field.default_factory is MISSING:
            raise PcwtError(f"the channel {name} requires a value for {key}, as {name}:{key}=VALUE")
    factory: ChannelFactory = partial(channel_class, **fixed, **values)
    try:
        factory(0.0)
    except (ValueError, PcwtError) as error:
        raise PcwtError(f"the channel {name}: {error}") from None
    return factory


def _parse_value(text: str) -> Any:
    """A pair such as 2x4, a Boolean, a Python literal, or else the text itself."""
    if pair := re.fullmatch(r"(\d+)[xX](\d+)", text):
        return int(pair[1]), int(pair[2])
    try:
        return literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def _load_plugin(name: str) -> type[ChannelModel]:
    from importlib.metadata import entry_points  # Slow to import, and only plug-ins need it.

    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if name not in plugins.names:
        names = ", ".join([*_BUILTIN_CHANNELS, *sorted(plugins.names - set(_BUILTIN_CHANNELS))])
        raise PcwtError(
            f"no channel is named {name!r}; choose from {names}, or install the package that "
            f"registers it under {ENTRY_POINT_GROUP}"
        )
    plugin = plugins[name]
    try:
        channel_class = plugin.load()
    except (ImportError, AttributeError) as error:
        raise PcwtError(f"the channel plug-in {name} ({plugin.value}) failed: {error}") from error
    if not (isinstance(channel_class, type) and issubclass(channel_class, ChannelModel)):
        raise PcwtError(f"the channel plug-in {name} ({plugin.value}) is not a pcwt.ChannelModel")
    return channel_class
