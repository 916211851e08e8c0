"""Options that the radio commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Capture = Annotated[
    Path,
    Argument(metavar="CAPTURE", help="SigMF, WAV, raw samples, a FIFO, or - for standard input."),
]
SampleOutput = Annotated[
    Path,
    Option("--output", "-o", help="SigMF, raw samples, a FIFO, or - for standard output."),
]
Format = Annotated[
    Literal["cf32", "cs16", "cs8", "cu8"] | None,
    Option("--format", help="The sample format.  [default: by the suffix; cf32 for an output]"),
]
SamplesPerSymbol = Annotated[
    float | None,
    Option(metavar="RATIO", help="Sample rate over symbol rate.  [default: the metadata's, or 4]"),
]
OutputSampleRate = Annotated[float, Option(metavar="HZ", help="The radio's sample rate.")]
InputSampleRate = Annotated[
    float | None, Option(metavar="HZ", help="The radio's sample rate.  [default: the metadata's]")
]
SymbolRate = Annotated[
    float | None, Option(metavar="HZ", help="Sets the samples per symbol, from the sample rate.")
]
MaxFrequencyOffset = Annotated[
    float, Option(metavar="FRACTION", help="The carrier offset to search, in symbol rates.")
]
Pad = Annotated[
    float, Option(metavar="SECONDS", help="Silence before the first burst and after the last.")
]
Gap = Annotated[float, Option(metavar="SECONDS", help="Silence between frames' bursts.")]
