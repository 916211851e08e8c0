"""Quality bounds of the pretrained weights, on the example chair."""

import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import pcwt
from pcwt import model_store
from pcwt.channels.noise_estimation import estimate_noise_variance
from pcwt.codec import Receiver, Transmitter
from pcwt.geometry.metrics import compute_point_to_point_metrics
from pcwt.geometry.neighbors import find_k_nearest
from pcwt.geometry.sampling import prepare_cloud
from pcwt.geometry.shape import Shape
from pcwt.symbols import sample_complex_noise
from pcwt.training.synthetic_shapes import generate_shapes


def compute_mean_cd(cloud, sent, channel, trial_count=12, unknown_snr=False):
    received = [pcwt.send(sent, channel, seed) for seed in range(trial_count)]
    if unknown_snr:
        received = [replace(frame, noise_variance=None) for frame in received]
    return np.mean(
        [
            compute_point_to_point_metrics(cloud, pcwt.decode(frame).astype("f4"))[0]
            for frame in received
        ]
    )


@pytest.mark.parametrize(
    ("model", "n", "max_cd"),
    [("default", 16, 5e-3), ("paper-small", 16, 9e-3), ("paper-small", 200, 6e-3)],
)
def test_quality_through_three_processes(model, n, max_cd, chair_file, tmp_path):
    for line in (
        ["encode", chair_file, "-n", str(n), "-o", "tx.npy", "--model", model],
        ["channel", "tx.npy", "--snr", "5", "--seed", "0"],
        ["decode", "rx.npy", "-o", "out.ply"],
    ):
        subprocess.run([sys.executable, "-m", "pcwt", *line], cwd=tmp_path, check=True)
    assert pcwt.compare(chair_file, tmp_path / "out.ply").cd < max_cd


@pytest.mark.parametrize("model", model_store.list_pretrained_models())
@pytest.mark.parametrize("n", [16, 200])
def test_pure_noise_decodes_much_worse_than_the_signal(model, n, chair):
    sent, channel = pcwt.encode(chair, n, model=model, effort="fast"), pcwt.Channel(10)
    noises = sample_complex_noise((8, n // 2), np.random.default_rng(0))
    decoded = [pcwt.decode(noise, snr_db=10, model=model).astype("f4") for noise in noises]
    from_noise = np.mean([compute_point_to_point_metrics(chair, cloud)[0] for cloud in decoded])
    assert from_noise > 4 * compute_mean_cd(chair, sent, channel, 4)


def test_quality_rises_with_n_and_with_snr(chair):
    sent = [pcwt.encode(chair, n, effort="fast") for n in (8, 32, 128, 1024)]
    by_n = [compute_mean_cd(chair, frame, pcwt.Channel(0)) for frame in sent]
    by_snr = [compute_mean_cd(chair, sent[1], pcwt.Channel(snr_db)) for snr_db in (-5, 0, 5, 25)]
    assert all(worse > better for scores in (by_n, by_snr) for worse, better in pairwise(scores))


@pytest.mark.parametrize(("snr_db", "max_ratio"), [(-5, 1.28), (5, 1)])
def test_the_cd_step_between_the_two_weight_files_is_bounded(snr_db, max_ratio, chair):
    clouds = [
        prepare_cloud(Shape(chair * scale)).points for scale in ([1, 1, 1], [2, 1, 1], [1, 1, 2])
    ]
    before, after = (
        sum(
            compute_mean_cd(
                cloud, pcwt.encode(cloud, n, effort="fast", up="z"), pcwt.Channel(snr_db), 64
            )
            for cloud in clouds
        )
        for n in (40, 42)
    )
    assert after < max_ratio * before


@pytest.mark.parametrize("n", [16, 200])
def test_best_is_repeatable_and_beats_fast_on_average(n, chair):
    """At n=16 the gain is about 1.5%, with a standard deviation of about 2% between shapes.

    So many shapes are compared, each on the same noise for both efforts. The search does not see
    that noise, and a search that changed nothing would give a ratio of exactly 1.
    """
    shape_count, max_ratio = {16: (32, 0.995), 200: (4, 0.96)}[n]
    transmitter = Transmitter(device="cpu")  # Only the CPU search is deterministic.
    first, second = (pcwt.encode(chair, n, device="cpu").symbols for _ in range(2))
    np.testing.assert_array_equal(first, second)
    shapes = generate_shapes(shape_count, np.random.default_rng(1))
    clouds = [prepare_cloud(Shape(points)) for points in shapes]

    def compute_total_cd(effort):
        """Over the whole range, since the search may trade distortion between SNRs."""
        frames = transmitter.encode(clouds, n, effort)
        return sum(
            transmitter.estimate_distortion(cloud, frame.symbols, snr_db, trial_count=32)[0]
            for cloud, frame in zip(clouds, frames, strict=True)
            for snr_db in (0, 5, 10)
        )

    assert compute_total_cd("best") / compute_total_cd("fast") < max_ratio


def test_fading_erasures_and_an_unknown_snr_cost_little(chair):
    sent = pcwt.encode(chair, 200, effort="fast")
    awgn_cd = compute_mean_cd(chair, sent, pcwt.Channel(10))
    assert compute_mean_cd(chair, sent, pcwt.Channel(10), unknown_snr=True) < 1.05 * awgn_cd
    assert compute_mean_cd(chair, sent, pcwt.Channel(10, fading="rayleigh")) < 1.3 * awgn_cd
    assert compute_mean_cd(chair, sent, pcwt.Channel(10, erasure=0.25)) < 1.5 * awgn_cd


@pytest.mark.parametrize("snr_db", [0, 10])
def test_the_mixture_prior_improves_the_noise_estimate_at_small_n(snr_db, chair):
    sent, receiver = pcwt.encode(chair, 16, effort="fast"), Receiver()
    errors_db = []
    for seed in range(100):
        frame = replace(pcwt.send(sent, pcwt.Channel(snr_db), seed), noise_variance=None)
        estimates = (
            receiver.resolve_noise_variance(frame)[0],
            estimate_noise_variance(frame.symbols, np.zeros(1)),
        )
        errors_db.append(10 * np.log10(estimates) + snr_db)
    with_prior, from_power_alone = np.square(errors_db).mean(axis=0)
    assert with_prior < 0.9 * from_power_alone


def test_a_y_up_shape_is_decoded_in_its_own_orientation(chair):
    y_up = chair[:, [0, 2, 1]] * [1, 1, -1]
    upright, rotated = (pcwt.encode(cloud, effort="fast") for cloud in (chair, y_up))
    assert (upright.placement.up, rotated.placement.up) == ("z", "y")
    np.testing.assert_allclose(rotated.symbols, upright.symbols, atol=1e-3)
    assert pcwt.compare(y_up, pcwt.decode(rotated)).cd < 5e-3


def test_a_large_n_supports_any_orientation(chair):
    tilted = Rotation.from_rotvec([0.7, 1.9, -0.4]).apply(chair).astype("f4")
    assert compute_mean_cd(tilted, pcwt.encode(tilted, 1024), pcwt.Channel(5), 2) < 2e-3


@pytest.mark.parametrize("point_count", [1, 500, 2048, 20_000])
def test_any_number_of_distinct_points_covers_the_shape(point_count, chair):
    points = pcwt.decode(pcwt.encode(chair, 200, effort="fast"), points=point_count)
    assert np.unique(points, axis=0).shape == (point_count, 3)
    assert point_count == 1 or pcwt.compare(chair, points).cd < 4e-3


def test_points_do_not_cluster(chair):
    points = pcwt.decode(pcwt.encode(chair, 200))[None]
    radius = np.linalg.norm(
        points[0, find_k_nearest(points, points, 9)[0, :, 8]] - points[0], axis=1
    )
    assert np.percentile(radius, 5) > 0.6 * np.median(radius)


@pytest.mark.parametrize("model", ["default", "paper-small"])
def test_a_cloud_does_not_depend_on_its_batch(model, chair):
    clouds = [prepare_cloud(Shape(chair * scale)) for scale in ([1, 1, 1], [3, 1, 1], [1, 1, 4])]
    transmitter, receiver = Transmitter(model), Receiver(model)
    batched = np.stack([frame.symbols for frame in transmitter.encode(clouds, 16, "fast")])
    (single,) = transmitter.encode(clouds[:1], 16, "fast")
    np.testing.assert_allclose(single.symbols, batched[0], atol=1e-4)
    first, second = (
        receiver.reconstruct(s, np.full(s.shape, 0.1))[0] for s in (batched, batched[:1])
    )
    assert compute_point_to_point_metrics(first, second)[0] < 1e-5


def test_transmitter_and_receiver_share_no_memory():
    systems = Transmitter().get_system(16), Receiver().get_system(16)
    sending, receiving = (
        {weight.data_ptr() for weight in system.parameters()} for system in systems
    )
    assert sending.isdisjoint(receiving)


@pytest.mark.parametrize(
    "cloud",
    [
        [[0, 0, 0], [1, 1, 1]],
        np.linspace(0, 1, 500)[:, None] * [1, 2, 0],
        np.random.default_rng(0).random((500, 3)) * [1e-20, 1e-20, 0],
        torch.eye(3).repeat(5000, 1),
    ],
    ids=["two points", "line", "tiny and flat", "duplicates"],
)
def test_degenerate_clouds_give_finite_points(cloud):
    assert np.isfinite(pcwt.decode(pcwt.send(pcwt.encode(cloud), pcwt.Channel(5)))).all()
