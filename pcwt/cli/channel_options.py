"""The options that describe a channel, shared by `channel`, `simulate` and `bench`."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pcwt.channels.fading import DEFAULT_RICIAN_K, Fading
from pcwt.errors import PcwtError

if TYPE_CHECKING:
    from pcwt.channels.base import ChannelModel

ChannelFactory = Callable[[float], "ChannelModel"]
"""The channel that the user described, at an SNR in dB."""
ChannelSpecification = Annotated[
    str | None,
    Option(
        metavar="NAME[:KEY=VALUE,...]",
        help="awgn, rayleigh, rician, tdl-a to tdl-e, rapp, or a plug-in.  [default: awgn]",
    ),
]


def _read_options(
    channel: ChannelSpecification = None,
    fading: Annotated[Fading, Option(help="Flat fading, on top of the noise.")] = "none",
    rician_k: Annotated[
        float | None,
        Option(
            metavar="K",
            help=f"Line-of-sight over scattered power, not in dB.  [default: {DEFAULT_RICIAN_K:g}]",
        ),
    ] = None,
    block: Annotated[
        int, Option(metavar="USES", help="Channel uses that share one fade; 1 is per symbol.")
    ] = 1,
    mimo: Annotated[
        str, Option(metavar="NTxNR", help="Transmit and receive antennas; needs --fading.")
    ] = "1x1",
    pilots: Annotated[
        int,
        Option(metavar="COUNT", help="Pilots per block and antenna; 0 is perfect knowledge."),
    ] = 0,
    erasure: Annotated[
        float, Option(metavar="P", help="The probability that a symbol is erased.")
    ] = 0.0,
) -> ChannelFactory:
    from pcwt.channels.channel import Channel
    from pcwt.channels.registry import parse_channel

    antennas = re.fullmatch(r"(\d+)[xX](\d+)", mimo)
    if antennas is None:
        raise PcwtError(f"--mimo takes transmit x receive antennas, such as 2x4; got {mimo}")
    antenna_counts = int(antennas[1]), int(antennas[2])
    if channel is not None:
        flat_options = fading, rician_k, block, antenna_counts, pilots, erasure
        if flat_options != ("none", None, 1, (1, 1), 0, 0):
            raise PcwtError(
                "--channel excludes --fading, --rician-k, --block, --mimo, --pilots and --erasure; "
                "give them as parameters, such as --channel rayleigh:antennas=2x2,erasure=0.1"
            )
        return parse_channel(channel)
    if rician_k is not None and fading != "rician":
        raise PcwtError("--rician-k needs --fading rician")
    if fading == "none" and (block > 1 or antenna_counts != (1, 1) or pilots > 0):
        raise PcwtError("--block, --mimo and --pilots need fading: add --fading rayleigh or rician")
    return functools.partial(
        Channel,
        fading=fading,
        rician_k=DEFAULT_RICIAN_K if rician_k is None else rician_k,
        block=block,
        antennas=antenna_counts,
        pilots=pilots,
        erasure=erasure,
    )


def with_channel_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `channel_factory` parameter with the channel's options."""
    options = inspect.signature(_read_options).parameters

    @functools.wraps(command)
    def run_with_channel(**arguments: Any) -> None:
        channel_factory = _read_options(**{name: arguments.pop(name) for name in options})
        command(channel_factory=channel_factory, **arguments)

    parameters = {**inspect.signature(command).parameters, **options}
    del parameters["channel_factory"]
    run_with_channel.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters.values()]
    )
    run_with_channel.__annotations__ = {
        name: parameter.annotation for name, parameter in parameters.items()
    }
    return run_with_channel


def describe_channel_use(channel: "ChannelModel", symbol_count: int) -> str:
    """The symbol count, the pilot overhead and the channel, as text."""
    pilots = channel.count_pilot_symbols(symbol_count)
    cost = f"{symbol_count} symbols" + (f" and {pilots} pilots" if pilots else "")
    return f"{cost} at {channel.snr_db:g} dB ({channel.describe()})"
