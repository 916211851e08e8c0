"""Frame numbers, and frames that span bursts."""

from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import pytest

from pcwt import ReceivedBurst, demodulate, modulate
from pcwt.channels.waveform import WaveformChannel
from pcwt.symbols import compute_mean_power

UTM = (500_000.123, 5_400_000.456, 312.789)


def list_frame_numbers(bursts):
    received = demodulate(burst.samples for burst in bursts)
    return [number for burst in received for number in burst.frame_numbers]


def test_many_clouds_fill_bursts_in_order(make_frame):
    sent = [make_frame(16) for _ in range(70)]
    bursts = list(demodulate(modulate(sent).samples))
    assert [burst.frame_numbers for burst in bursts] == [range(32), range(32, 64), range(64, 70)]
    received = [file.symbols for burst in bursts for file in burst.files]
    np.testing.assert_allclose(received, [file.symbols for file in sent], atol=0.03)


def test_a_lost_burst_leaves_a_gap_and_a_restart_reuses_no_number(make_frame):
    first, _, third = modulate([make_frame(16)] * 3, frames_per_burst=1).bursts
    assert list_frame_numbers([third]) == [2]
    assert list_frame_numbers([first, third, first, third]) == [0, 2, 3, 5]


@pytest.mark.parametrize("lost_index", [0, 1, 2])
def test_a_lost_segment_is_erased_and_the_rest_survives(lost_index, make_frame, rng):
    frame = make_frame(2 * 18_000, UTM)
    symbols = frame.symbols * np.repeat([0.5, 1, 2], 6000)
    frame = replace(frame, symbols=symbols / np.sqrt(compute_mean_power(symbols)))
    bursts = modulate([frame, make_frame(16)]).bursts
    assert [burst.is_continuation for burst in bursts] == [False, True, True, False]
    samples = np.concatenate([b.samples for index, b in enumerate(bursts) if index != lost_index])
    scene, cloud = demodulate(WaveformChannel(20).apply(samples, 4, rng))
    assert (scene.frame_numbers, cloud.frame_numbers) == (range(1), range(1, 2))

    (received,) = scene.files
    is_erased = np.arange(18_000) // 6000 == lost_index
    np.testing.assert_array_equal(np.isinf(received.noise_variance), is_erased)
    assert not received.symbols[is_erased].any()
    errors = abs(received.symbols - frame.symbols) ** 2 / received.noise_variance
    assert errors[~is_erased].mean() == pytest.approx(1, abs=0.1)
    assert received.model.hash == "12121212"
    assert received.placement.centre == pytest.approx(UTM, rel=0, abs=3e-8)
    assert received.placement.scale == pytest.approx(0.7, rel=3e-8)


def test_a_frame_without_its_last_segment_is_yielded_while_the_stream_goes_on(make_frame):
    first, _ = modulate([make_frame(2 * 8200)]).bursts
    silence = repeat(np.zeros(40_000, np.complex64), 100)
    burst = next(demodulate(chain([first.samples], silence)))
    assert isinstance(burst, ReceivedBurst)
    assert np.isinf(burst.files[0].noise_variance).sum() == 4100
    assert len(list(silence)) >= 90
