"""Three bytes that hold the mean color or intensity, for a budget too small for any box."""

import numpy as np

from pcwt.codec.attributes.side_information import INTENSITY_FLAG, MEAN_VALUE_FLAG

MEAN_VALUE_BYTE_COUNT = 3
_VALUE_BITS = 22  # They follow the two flags: 7, 8 and 7 of RGB, or the first of a float32.
_RGB_SHIFTS, _RGB_MAXIMA = np.array([15, 7, 0]), np.array([127, 255, 127])


def encode_mean_value(values: np.ndarray) -> bytes:
    mean = values.mean(axis=0, dtype=float)
    if len(mean) == 3:
        flags = MEAN_VALUE_FLAG
        word = (np.round(mean.clip(0, 1) * _RGB_MAXIMA).astype(int) << _RGB_SHIFTS).sum()
    else:
        flags = MEAN_VALUE_FLAG | INTENSITY_FLAG
        word = mean.astype(np.float32).view(np.uint32)[0] >> (32 - _VALUE_BITS)
    return (flags << 16 | int(word)).to_bytes(MEAN_VALUE_BYTE_COUNT)


def decode_mean_value(payload: bytes) -> np.ndarray:
    """Float32 RGB (3,) or intensity (1,)."""
    word = int.from_bytes(payload[:MEAN_VALUE_BYTE_COUNT]) % (1 << _VALUE_BITS)
    if payload[0] & INTENSITY_FLAG:
        return np.array([word << (32 - _VALUE_BITS)], np.uint32).view(np.float32)
    return ((word >> _RGB_SHIFTS & _RGB_MAXIMA) / _RGB_MAXIMA).astype(np.float32)
