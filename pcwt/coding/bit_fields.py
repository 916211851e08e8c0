"""Fixed-width and Exp-Golomb integer fields, most significant bit first."""

from bitarray import bitarray
from bitarray.util import ba2int, int2ba


class BitWriter:
    def __init__(self) -> None:
        self.bits = bitarray()

    def write_flag(self, value: bool) -> bool:
        """Returns `value`, so that the fields that depend on it can follow in an `if`."""
        self.bits.append(value)
        return value

    def write_uint(self, value: int, width: int) -> None:
        self.bits += int2ba(value, width)

    def write_golomb(self, value: int, order: int) -> None:
        """`value` + 2^`order` in binary, after one 0 for each of its bits beyond `order` + 1."""
        code = value + 2**order
        self.write_uint(code, 2 * code.bit_length() - order - 1)

    def write_signed_golomb(self, value: int, order: int) -> None:
        """Maps 0, -1, 1, -2, ... to 0, 1, 2, 3, ..."""
        self.write_golomb(2 * value if value >= 0 else -2 * value - 1, order)


class BitReader:
    """The inverse of `BitWriter`. Reading past the end raises `ValueError`."""

    def __init__(self, data: bytes) -> None:
        self._bits = bitarray(buffer=data)
        self._position = 0

    def read_flag(self) -> bool:
        return self._read_bits(1).any()

    def read_uint(self, width: int) -> int:
        return ba2int(self._read_bits(width))

    def _read_bits(self, width: int) -> bitarray:
        start, self._position = self._position, self._position + width
        if self._position > len(self._bits):
            raise ValueError(f"a field ends at bit {self._position} of {len(self._bits)}")
        return self._bits[start : self._position]

    def read_golomb(self, order: int) -> int:
        zero_count = self._bits.index(1, self._position) - self._position
        return self.read_uint(2 * zero_count + order + 1) - 2**order

    def read_signed_golomb(self, order: int) -> int:
        magnitude, is_negative = divmod(self.read_golomb(order), 2)
        return -magnitude - 1 if is_negative else magnitude
