"""Send a 3D point cloud over a noisy radio channel in a handful of complex symbols.

Each name loads its module on first use, so that commands which need no torch never import it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcwt.api import (
        compare,
        decode,
        decode_batch,
        decode_shape,
        encode,
        encode_batch,
        estimate_distortion,
        load_system,
        save_system,
        unit_points,
        write_image,
    )
    from pcwt.channels.arrays import convert_like
    from pcwt.channels.base import ChannelModel
    from pcwt.channels.channel import Channel
    from pcwt.channels.registry import create_channel
    from pcwt.channels.simulation import send
    from pcwt.codec.forecast import Forecast
    from pcwt.errors import PcwtError
    from pcwt.files.shapes import read_shape, write_cloud
    from pcwt.files.symbols import read_symbols, write_symbols
    from pcwt.geometry.comparison import Scores
    from pcwt.geometry.shape import Shape
    from pcwt.nn.ops.chamfer import chamfer
    from pcwt.radio.demodulator import LostBurst, ReceivedBurst, demodulate
    from pcwt.radio.modulator import modulate
    from pcwt.symbols import SymbolFile

__all__ = [
    "Channel",
    "ChannelModel",
    "Forecast",
    "LostBurst",
    "PcwtError",
    "ReceivedBurst",
    "Scores",
    "Shape",
    "SymbolFile",
    "chamfer",
    "compare",
    "convert_like",
    "create_channel",
    "decode",
    "decode_batch",
    "decode_shape",
    "demodulate",
    "encode",
    "encode_batch",
    "estimate_distortion",
    "load_system",
    "modulate",
    "read_shape",
    "read_symbols",
    "save_system",
    "send",
    "unit_points",
    "write_cloud",
    "write_image",
    "write_symbols",
]

_EXPORTS_BY_MODULE = {
    "api": (
        "compare",
        "decode",
        "decode_batch",
        "decode_shape",
        "encode",
        "encode_batch",
        "estimate_distortion",
        "load_system",
        "save_system",
        "unit_points",
        "write_image",
    ),
    "channels.arrays": ("convert_like",),
    "channels.base": ("ChannelModel",),
    "channels.channel": ("Channel",),
    "channels.registry": ("create_channel",),
    "channels.simulation": ("send",),
    "codec.forecast": ("Forecast",),
    "errors": ("PcwtError",),
    "files.shapes": ("read_shape", "write_cloud"),
    "files.symbols": ("read_symbols", "write_symbols"),
    "geometry.comparison": ("Scores",),
    "geometry.shape": ("Shape",),
    "nn.ops.chamfer": ("chamfer",),
    "radio.demodulator": ("LostBurst", "ReceivedBurst", "demodulate"),
    "radio.modulator": ("modulate",),
    "symbols": ("SymbolFile",),
}

if not TYPE_CHECKING:  # A type checker would accept any misspelled name.

    def __getattr__(name: str) -> Any:
        for module, names in _EXPORTS_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"pcwt.{module}"), name)
        raise AttributeError(f"module 'pcwt' has no attribute {name!r}")
