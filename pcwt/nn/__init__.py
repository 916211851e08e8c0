"""The networks: operations, shared layers and models. It exports the interface for plug-ins."""

from pcwt.nn.models.base import Architecture, ReceiverNet, System, TransmitterNet
from pcwt.nn.ops.channel import normalize_power

__all__ = ["Architecture", "ReceiverNet", "System", "TransmitterNet", "normalize_power"]
