"""The transmitter and the receiver, on arrays. They share only the symbols."""

from pcwt.codec.receiver import Receiver
from pcwt.codec.transmitter import Transmitter

__all__ = ["Receiver", "Transmitter"]
