"""Stand in for a HackRF, the air and an RTL-SDR, with GNU Radio's blocks between two pipes.

Run it with the Python that GNU Radio was installed for. It does not need pcwt.

    pcwt transmit frames/ --format cs8 --sample-rate 8e6 --symbol-rate 5e5 --pad 0.01 -o - |
        /usr/bin/python3 examples/gnuradio_channel.py --snr 10 |
        pcwt receive - --format cu8 --sample-rate 2.4e6 --symbol-rate 5e5 -o received/
"""

import argparse
import os
import sys

from gnuradio import blocks, channels, filter, gr

INPUT_RATE_HZ, OUTPUT_RATE_HZ, SYMBOL_RATE_HZ = 8_000_000, 2_400_000, 500_000
INPUT_RMS = 0.25 * 127  # the level of `pcwt transmit`
OUTPUT_RMS = 8  # leaves 8 bits enough room for the DC offset and the noise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--snr", type=float, default=10, help="Es/N0 in dB")
    parser.add_argument("--frequency-offset", type=float, default=0.1, help="in symbol rates")
    parser.add_argument("--clock-ppm", type=float, default=100)
    parser.add_argument("--echo", type=complex, default=0, help="gain, five samples late")
    parser.add_argument("--dc-db", type=float, default=10, help="relative to the signal")
    parser.add_argument("--iq-db", type=float, default=1)
    parser.add_argument("--iq-degrees", type=float, default=5)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    # GNU Radio logs to standard output, so the samples get their own copy of it.
    output_descriptor = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    samples_per_symbol = OUTPUT_RATE_HZ / SYMBOL_RATE_HZ
    interpolation, decimation = 3, 3 * INPUT_RATE_HZ // OUTPUT_RATE_HZ
    low_pass = filter.firdes.low_pass(interpolation, interpolation * INPUT_RATE_HZ, 1e6, 4e5)
    graph = gr.top_block()
    graph.connect(
        blocks.file_descriptor_source(gr.sizeof_char, sys.stdin.fileno(), False),
        blocks.interleaved_char_to_complex(False, INPUT_RMS / OUTPUT_RMS),
        filter.rational_resampler_ccf(interpolation, decimation, low_pass),
        channels.channel_model(
            noise_voltage=OUTPUT_RMS * samples_per_symbol**0.5 * 10 ** (-options.snr / 20),
            frequency_offset=options.frequency_offset / samples_per_symbol,
            epsilon=1 + 1e-6 * options.clock_ppm,
            taps=[1, 0, 0, 0, 0, options.echo],
            noise_seed=options.seed,
        ),
        channels.iqbal_gen(options.iq_db, options.iq_degrees, 1),  # 1 is the receiver's model
        blocks.add_const_cc(OUTPUT_RMS * 10 ** (options.dc_db / 20)),
        blocks.conjugate_cc(),
        blocks.complex_to_interleaved_char(False),
        blocks.add_const_bb(128),  # signed to unsigned
        blocks.file_descriptor_sink(gr.sizeof_char, output_descriptor),
    )
    graph.run()


if __name__ == "__main__":
    main()
