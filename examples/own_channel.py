"""Fine-tunes both ends through a channel of your own: here, an amplifier that saturates.

    python examples/own_channel.py my_shapes/*.ply -o tuned.safetensors

Every fifth shape is held out of training, to score the model before and after.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import pcwt

N, NOISE_VARIANCE, BATCH_SIZE = 16, 0.05, 8


def apply_channel(symbols):
    """Map unit-power complex symbols to received ones, differentiably."""
    amplified = symbols / (1 + 4 * symbols.abs() ** 2).sqrt()
    return amplified + NOISE_VARIANCE**0.5 * torch.randn_like(amplified)


def fine_tune(system, clouds, step_count):
    optimizer = torch.optim.Adam(system.parameters(), 1e-4)
    variance = torch.full((BATCH_SIZE, N // 2), NOISE_VARIANCE)
    for _ in range(step_count):
        batch = clouds[torch.randint(len(clouds), (BATCH_SIZE,))]
        symbols = torch.view_as_complex(system.transmitter(batch, N).unflatten(1, (-1, 2)))
        received = torch.view_as_real(apply_channel(symbols)).flatten(1)
        distances, auxiliary_loss = system.receiver.losses(received, variance, N, batch)
        optimizer.zero_grad()
        (distances + auxiliary_loss).mean().backward()
        optimizer.step()


def compute_mean_cd(model, shapes):
    """Uses `pcwt.encode` and `pcwt.decode`, with the same noise for every model."""
    torch.manual_seed(0)
    distances = []
    for shape in shapes:
        sent = pcwt.encode(shape, N, model=model, effort="fast", up="z")
        symbols = apply_channel(torch.from_numpy(sent.symbols)).numpy()
        received = replace(sent, symbols=symbols, noise_variance=np.full(N // 2, NOISE_VARIANCE))
        distances.append(pcwt.compare(shape, pcwt.decode(received)).cd)
    return np.mean(distances)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", type=Path, nargs="+", help="two or more files, with z up")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the model to write")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--force", action="store_true", help="replace an existing output")
    options = parser.parse_args()
    if options.output.exists() and not options.force:
        parser.error(f"{options.output} exists; pass --force to replace it")
    held_out = options.shapes[::5]
    training = [shape for shape in options.shapes if shape not in held_out]
    if not training:
        parser.error("give at least two shapes")

    before = compute_mean_cd("default", held_out)
    system = pcwt.load_system("default", N)
    clouds = torch.stack([pcwt.unit_points(shape) for shape in training])
    fine_tune(system, clouds, options.steps)
    pcwt.save_system(options.output, system, force=options.force)
    print(f"CD went from {before:.2e} to {compute_mean_cd(options.output, held_out):.2e}")


if __name__ == "__main__":
    main()
