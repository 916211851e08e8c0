"""Measure the size, the loss rate and the decoding time of the message code.

    python benchmarks/measure_message.py --bytes 15 100 250 --snr 0 --trials 10000
    python benchmarks/measure_message.py --snr 0 --channel-snr 10 --channel rayleigh-64

Every trial has new noise and fading; the payload and the analog symbols change every 100 trials.
"""

import argparse
import time

import numpy as np

from pcwt.coding.message import (
    MessageLostError,
    count_message_symbols,
    decode_message,
    encode_message,
)

KEY = b"benchmark"
TRIALS_PER_PAYLOAD = 100
CHANNELS = ("awgn", "rayleigh", "rayleigh-64", "erasures", "erasure-run")


def draw_gaussian(count: int, rng: np.random.Generator) -> np.ndarray:
    """Circular complex Gaussian values of unit power."""
    return rng.standard_normal(2 * count, np.float32).view(np.complex64) * 0.5**0.5


def draw_power_gains(channel: str, count: int, rng: np.random.Generator) -> np.ndarray:
    """The channel's power gain for each symbol. The erasure channels set a quarter to 0."""
    if channel == "rayleigh":
        return rng.exponential(size=count)
    if channel == "rayleigh-64":
        return rng.exponential(size=count // 64 + 1).repeat(64)[:count]
    gains = np.ones(count)
    if channel == "erasures":
        gains[rng.choice(count, count // 4, replace=False)] = 0
    if channel == "erasure-run":
        start = rng.integers(count - count // 4)
        gains[start : start + count // 4] = 0
    return gains


def measure_losses(
    byte_count: int, symbol_count: int, options: argparse.Namespace, rng: np.random.Generator
) -> tuple[int, int, float]:
    """The counts of lost and of wrong messages, and the median decoding CPU time in seconds."""
    channel_snr_db = options.snr if options.channel_snr is None else options.channel_snr
    lost_count = wrong_count = 0
    durations = []
    for trial in range(options.trials):
        if trial % TRIALS_PER_PAYLOAD == 0:
            payload = rng.bytes(byte_count)
            indices, symbols = encode_message(payload, options.snr, symbol_count, KEY)
            transmitted = draw_gaussian(symbol_count, rng)
            transmitted[indices] = symbols
        gains = draw_power_gains(options.channel, symbol_count, rng)
        with np.errstate(divide="ignore", invalid="ignore"):
            variances = 10 ** (-channel_snr_db / 10) / gains
            received = transmitted + np.sqrt(variances) * draw_gaussian(symbol_count, rng)
        estimates = variances * 10 ** (options.variance_error / 10)
        start_time = time.process_time()
        try:
            decoded, _ = decode_message(received, estimates, KEY)
            wrong_count += decoded != payload.ljust(len(decoded), b"\0")
        except MessageLostError:
            lost_count += 1
        durations.append(time.process_time() - start_time)
    return lost_count, wrong_count, float(np.median(durations))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--bytes", type=int, nargs="+", default=[15, 30, 60, 100, 250])
    parser.add_argument("--snr", type=float, default=0, help="the SNR to encode for, in dB")
    parser.add_argument("--channel-snr", type=float, help="in dB; the default is --snr")
    parser.add_argument("--channel", choices=CHANNELS, default="awgn")
    parser.add_argument("--variance-error", type=float, default=0, help="of the estimate, in dB")
    parser.add_argument("--symbols", type=int, help="the default is about twice the message")
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print("bytes    array  message  trials  lost  wrong  decode ms")
    for byte_count in options.bytes:
        symbol_count = options.symbols or max(
            2 * count_message_symbols(byte_count, options.snr, 513), 513
        )
        message_symbol_count = count_message_symbols(byte_count, options.snr, symbol_count)
        lost_count, wrong_count, duration = measure_losses(byte_count, symbol_count, options, rng)
        print(
            f"{byte_count:5} {symbol_count:8} {message_symbol_count:8} {options.trials:7} "
            f"{lost_count:5} {wrong_count:6} {1000 * duration:10.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
