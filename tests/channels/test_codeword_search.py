"""The codeword search and the distortion estimate, through channels other than AWGN."""

import torch

import pcwt
from pcwt.codec.codeword_search import optimize_codeword, sample_channel_outputs


def test_searching_through_an_amplifier_beats_searching_through_awgn(chair):
    system, target = pcwt.load_system("default", 16).eval(), torch.from_numpy(chair)
    channel = pcwt.create_channel("rapp:backoff_db=-3", 20)

    def compute_mean_cd(search_channel):
        initial = system.transmitter(target[None], 16)[0]
        codeword = optimize_codeword(system.receiver, initial, target, (20, 20), search_channel)
        generator = torch.Generator().manual_seed(7)
        received = sample_channel_outputs(codeword, torch.full((8,), 0.01), generator, channel)
        return pcwt.chamfer(system.receiver(*received, 16), target.repeat(16, 1, 1)).mean()

    with torch.no_grad():
        assert compute_mean_cd(channel) < 0.97 * compute_mean_cd(None)
