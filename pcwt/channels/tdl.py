"""The tapped delay line channels of 3GPP TR 38.901, seen through OFDM subcarriers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcwt.channels.arrays import Array, convert_like
from pcwt.channels.base import ChannelModel
from pcwt.errors import PcwtError
from pcwt.symbols import sample_complex_noise


class DelayProfile(NamedTuple):
    """The Rayleigh taps' delays in units of the delay spread, and their powers."""

    delays: tuple[float, ...]
    powers_db: tuple[float, ...]
    line_of_sight_db: float | None = None


# TR 38.901, tables 7.7.2-1 to 7.7.2-5.
# fmt: off
DELAY_PROFILES = {
    "A": DelayProfile(
        (0, 0.3819, 0.4025, 0.5868, 0.461, 0.5375, 0.6708, 0.575, 0.7618, 1.5375, 1.8978, 2.2242,
         2.1718, 2.4942, 2.5119, 3.0582, 4.081, 4.4579, 4.5695, 4.7966, 5.0066, 5.3043, 9.6586),
        (-13.4, 0, -2.2, -4, -6, -8.2, -9.9, -10.5, -7.5, -15.9, -6.6, -16.7, -12.4, -15.2, -10.8,
         -11.3, -12.7, -16.2, -18.3, -18.9, -16.6, -19.9, -29.7),
    ),
    "B": DelayProfile(
        (0, 0.1072, 0.2155, 0.2095, 0.287, 0.2986, 0.3752, 0.5055, 0.3681, 0.3697, 0.57, 0.5283,
         1.1021, 1.2756, 1.5474, 1.7842, 2.0169, 2.8294, 3.0219, 3.6187, 4.1067, 4.279, 4.7834),
        (0, -2.2, -4, -3.2, -9.8, -1.2, -3.4, -5.2, -7.6, -3, -8.9, -9, -4.8, -5.7, -7.5, -1.9,
         -7.6, -12.2, -9.8, -11.4, -14.9, -9.2, -11.3),
    ),
    "C": DelayProfile(
        (0, 0.2099, 0.2219, 0.2329, 0.2176, 0.6366, 0.6448, 0.656, 0.6584, 0.7935, 0.8213, 0.9336,
         1.2285, 1.3083, 2.1704, 2.7105, 4.2589, 4.6003, 5.4902, 5.6077, 6.3065, 6.6374, 7.0427,
         8.6523),
        (-4.4, -1.2, -3.5, -5.2, -2.5, 0, -2.2, -3.9, -7.4, -7.1, -10.7, -11.1, -5.1, -6.8, -8.7,
         -13.2, -13.9, -13.9, -15.8, -17.1, -16, -15.7, -21.6, -22.8),
    ),
    "D": DelayProfile(
        (0, 0.035, 0.612, 1.363, 1.405, 1.804, 2.596, 1.775, 4.042, 7.937, 9.424, 9.708, 12.525),
        (-13.5, -18.8, -21, -22.8, -17.9, -20.1, -21.9, -22.9, -27.8, -23.6, -24.8, -30, -27.7),
        line_of_sight_db=-0.2,
    ),
    "E": DelayProfile(
        (0, 0.5133, 0.544, 0.563, 0.544, 0.7112, 1.9092, 1.9293, 1.9589, 2.6426, 3.7136, 5.4524,
         12.0034, 20.6519),
        (-22.03, -15.8, -18.1, -19.8, -22.9, -22.4, -18.6, -20.8, -22.6, -22.3, -25.6, -20.2, -29.8,
         -29.2),
        line_of_sight_db=-0.03,
    ),
}
# fmt: on
_LINE_OF_SIGHT_DOPPLER_FRACTION = 0.7  # TR 38.901, section 7.7.2.
_SINUSOID_COUNT = 16
_SYMBOL_DURATION_FACTOR = 15 / 14  # With the normal cyclic prefix.
_MAX_SUBCARRIER_COUNT = 32768


@dataclass(frozen=True)
class TdlChannel(ChannelModel):
    """y = H(f, t) x + w on an OFDM resource grid, which the symbols fill frequency first.

    H has unit mean power and is constant within an OFDM symbol, so there is no interference
    between subcarriers or symbols. The receiver knows H and divides by it.
    """

    profile: str = "A"
    delay_spread_ns: float = 100.0
    doppler_hz: float = 0.0
    """The maximum Doppler shift of the Jakes spectrum."""
    subcarrier_spacing_khz: float = 30.0
    subcarrier_count: int = 72

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.profile not in list(DELAY_PROFILES):
            raise PcwtError(f"profile must be one of A to E; got {self.profile!r}")
        for name in ("delay_spread_ns", "doppler_hz"):
            if not 0 <= getattr(self, name) <= 1e9:
                raise PcwtError(f"{name} must be from 0 to 1e9; got {getattr(self, name)}")
        if not 1e-3 <= self.subcarrier_spacing_khz <= 1e6:
            raise PcwtError(
                "subcarrier_spacing_khz must be from 0.001 to 1e6; "
                f"got {self.subcarrier_spacing_khz}"
            )
        if not 1 <= self.subcarrier_count <= _MAX_SUBCARRIER_COUNT:
            raise PcwtError(
                f"subcarrier_count must be from 1 to {_MAX_SUBCARRIER_COUNT}; "
                f"got {self.subcarrier_count}"
            )

    def propagate(
        self, symbols: Array, noise_variance: np.ndarray, rng: np.random.Generator
    ) -> tuple[Array, np.ndarray]:
        batch_size, symbol_count = symbols.shape
        time_step_count = math.ceil(symbol_count / self.subcarrier_count)
        response = self.sample_frequency_response(batch_size, time_step_count, rng)
        gains = response.reshape(batch_size, -1)[:, :symbol_count]
        gain_array = convert_like(gains, symbols)
        received = self.add_noise(gain_array * symbols, noise_variance, rng)
        return received / gain_array, noise_variance / np.abs(gains) ** 2

    def sample_frequency_response(
        self, batch_size: int, time_step_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """H for each transmission, OFDM symbol and subcarrier: (batch, time steps, subcarriers).

        Each tap is a sum of sinusoids with Gaussian amplitudes and stratified arrival angles, so
        it is exactly Rayleigh distributed and has the autocorrelation J0(2 pi `doppler_hz` t).
        """
        profile = DELAY_PROFILES[self.profile]
        spacing_hz = 1e3 * self.subcarrier_spacing_khz
        times = np.arange(time_step_count) * _SYMBOL_DURATION_FACTOR / spacing_hz
        doppler_phases = 2j * np.pi * self.doppler_hz * times[:, None]
        powers = 10 ** (np.array(profile.powers_db) / 10)
        total_power = powers.sum()

        tap_shape = (batch_size, 1, len(powers))
        taps = np.zeros((batch_size, time_step_count, len(powers)), complex)
        for index in range(_SINUSOID_COUNT):
            angles = np.pi * (index + rng.random(tap_shape)) / _SINUSOID_COUNT
            taps += sample_complex_noise(tap_shape, rng) * np.exp(doppler_phases * np.cos(angles))
        taps *= np.sqrt(powers / _SINUSOID_COUNT)
        if profile.line_of_sight_db is not None:
            power = 10 ** (profile.line_of_sight_db / 10)
            phases = 2j * np.pi * rng.random((batch_size, 1, 1))
            phases = phases + _LINE_OF_SIGHT_DOPPLER_FRACTION * doppler_phases
            taps[:, :, :1] += math.sqrt(power) * np.exp(phases)
            total_power += power

        delays = 1e-9 * self.delay_spread_ns * np.array(profile.delays)
        frequencies = spacing_hz * np.arange(self.subcarrier_count)
        return taps @ np.exp(-2j * np.pi * np.outer(delays, frequencies)) / math.sqrt(total_power)

    def describe(self) -> str:
        return (
            f"TDL-{self.profile}, {self.delay_spread_ns:g} ns delay spread, "
            f"{self.doppler_hz:g} Hz Doppler, {self.subcarrier_count} subcarriers of "
            f"{self.subcarrier_spacing_khz:g} kHz"
        )
