"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

N = Annotated[
    int | None,
    Option(
        "-n",
        metavar="N",
        help="Real values to send, two to a symbol. Above 1024 a scan is tiled.  [default: 16]",
    ),
]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME|PATH",
        help="A pretrained model, a weight file, or a directory of them.  [default: default]",
    ),
]
Effort = Annotated[
    Literal["best", "fast"],
    Option(help="fast is one forward pass; best optimizes the symbols against the receiver."),
]
Up = Annotated[
    Literal["auto", "z", "y"],
    Option(help="The shape's upward axis; auto keeps z unless y lowers the CD by 7%."),
]
TargetPsnr = Annotated[
    float | None,
    Option(metavar="D1_DB", help="Use the smallest n that reaches this D1 at --snr (or 5 dB)."),
]
TargetError = Annotated[
    float | None,
    Option(
        metavar="DISTANCE",
        help="Use the smallest n whose RMS error at --snr (or 5 dB) is within this distance, "
        "in the input's units.",
    ),
]
Index = Annotated[
    int | None, Option(metavar="I", help="The index of the cloud, in a file of several.")
]
Points = Annotated[
    int | None,
    Option(
        metavar="COUNT",
        help="The number of points to decode.  [default: 2048, or a tiled scan's own]",
    ),
]
Attributes = Annotated[
    Literal["auto", "none", "color", "intensity"],
    Option(help="What to send with the positions, above n=1024; auto is color, else intensity."),
]
AttributeFraction = Annotated[
    float | None,
    Option(
        metavar="F",
        help="The fraction of the symbols for the attribute.  [default: by n and attribute]",
    ),
]
Meta = Annotated[Path | None, Option(help="A sidecar to use for symbols you changed.")]
Force = Annotated[
    bool, Option("--force", help="Replace existing files that would otherwise be rejected.")
]
Seed = Annotated[int | None, Option(help="The seed of the noise.")]
Device = Annotated[
    str | None, Option(metavar="cpu|cuda", help="The torch device.  [default: cuda if available]")
]
Picture = Annotated[
    Path | None, Option(metavar="IMAGE", help="Also draw the result, as PNG, PDF or SVG.")
]
