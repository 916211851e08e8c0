"""5G's LDPC code and QAM, from Sionna."""

from functools import cache

import numpy as np
import torch
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
from sionna.phy.mapping import Demapper, Mapper

_ITERATION_COUNT = 30
_VARIANCE_RANGE = (1e-6, 1e9)  # Keeps LLRs finite for noiseless and for erased symbols.


class CodedQam:
    """Carries `bit_count` message bits in `symbol_count` QAM symbols of unit mean power."""

    def __init__(self, bit_count: int, symbol_count: int, bits_per_symbol: int) -> None:
        qam = {"num_bits_per_symbol": bits_per_symbol, "device": "cpu"}
        self._encoder = LDPC5GEncoder(bit_count, symbol_count * bits_per_symbol, **qam)
        self._decoder = LDPC5GDecoder(self._encoder, num_iter=_ITERATION_COUNT, device="cpu")
        self._mapper, self._demapper = Mapper("qam", **qam), Demapper("app", "qam", **qam)
        # Without scrambling, zero padding would bias the constellation and change the mean power.
        self._scrambler = np.random.default_rng(0).integers(2, size=bit_count)

    def transmit(self, messages: np.ndarray) -> np.ndarray:
        """Encode bits (B, bit_count) as complex symbols (B, symbol_count)."""
        scrambled = torch.tensor(messages ^ self._scrambler, dtype=torch.float32)
        return self._mapper(self._encoder(scrambled)).numpy()

    def receive(self, symbols: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Decode noisy symbols to bits (B, bit_count), which may contain errors."""
        noise = torch.tensor(variance.clip(*_VARIANCE_RANGE), dtype=torch.float32)
        scrambled = self._decoder(self._demapper(torch.from_numpy(symbols), noise))
        return scrambled.numpy().astype(int) ^ self._scrambler


get_coded_qam = cache(CodedQam)
