"""Whole scans through the API and the commands, with the shipped tile model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

import pcwt
from pcwt.codec.scene.framing import LayoutLostError

ROOM_PATH = Path(__file__).parents[1] / "examples" / "room.ply"
RNG = np.random.default_rng(0)
SPHERE = RNG.normal(size=(3000, 3))
SPHERE /= np.linalg.norm(SPHERE, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def room():
    return pcwt.read_shape(ROOM_PATH)


@pytest.fixture(scope="module")
def sent(room):
    return pcwt.encode(room, 4000, effort="fast", attributes="none")


def measure_error(reference, frame, channel, **options):
    received = pcwt.send(frame, channel, seed=0)
    return pcwt.compare(reference, pcwt.decode(received, **options)).rms_error


@pytest.mark.parametrize("n", [1026, 3002])
@pytest.mark.parametrize("attributes", ["none", "auto"])
def test_a_scene_is_exactly_n_over_2_symbols_of_unit_power(room, n, attributes):
    frame = pcwt.encode(room, n, effort="fast", attributes=attributes)
    assert frame.symbols.shape == (n // 2,) and frame.symbols.dtype == np.complex64
    assert np.mean(np.abs(frame.symbols) ** 2) == pytest.approx(1, abs=1e-5)
    decoded = pcwt.decode_shape(frame)
    assert len(decoded.points) == pytest.approx(len(room.points), rel=0.012)
    assert decoded.has_colors == (attributes == "auto")


def test_the_error_falls_with_the_snr_and_with_n(room, sent):
    errors = [measure_error(room, sent, pcwt.Channel(snr_db)) for snr_db in (0, 5, 15)]
    assert errors[0] > errors[1] > errors[2] > errors[0] / 3
    larger = pcwt.encode(room, 12_000, effort="fast", attributes="none")
    assert measure_error(room, larger, pcwt.Channel(5)) < 0.9 * errors[1]


@pytest.mark.parametrize("options", [{"fading": "rayleigh"}, {"erasure": 0.25}])
def test_a_scene_survives_fading_and_erasures(room, sent, options):
    baseline = measure_error(room, sent, pcwt.Channel(5))
    assert measure_error(room, sent, pcwt.Channel(10, **options)) < 1.3 * baseline


def test_a_lost_layout_is_an_error_and_snr_db_protects_it(room, sent):
    with pytest.raises(LayoutLostError, match="layout is lost"):
        pcwt.decode(pcwt.send(sent, pcwt.Channel(-5), seed=0))
    protected = pcwt.encode(room, 4000, effort="fast", attributes="none", snr_db=-5)
    assert measure_error(room, protected, pcwt.Channel(-5)) < 0.4


def test_a_dropout_removes_tiles_and_adds_no_wrong_points(room):
    frame = pcwt.encode(room, 16_000, effort="fast", attributes="none")
    symbols, variance = frame.symbols.copy(), np.full(8000, 0.01)
    symbols[3000:6000], variance[3000:6000] = 0, np.inf
    points = pcwt.decode(replace(frame, symbols=symbols, noise_variance=variance))
    assert np.quantile(KDTree(room.points).query(points)[0], 0.95) < 0.15
    assert 0.05 < np.mean(KDTree(points).query(room.points)[0] > 0.2) < 0.4


def test_bare_symbols_decode_in_the_root_cube_at_an_estimated_snr(sent):
    received = pcwt.send(sent, pcwt.Channel(5), seed=0)
    restored = sent.placement.denormalize(pcwt.decode(received.symbols))
    assert pcwt.compare(pcwt.decode(received), restored).rms_error < 0.03


@pytest.mark.parametrize("point_count", [1, 7, 100_000])
def test_any_number_of_points_can_be_decoded(sent, point_count):
    assert pcwt.decode(sent, points=point_count).shape == (point_count, 3)


@pytest.mark.parametrize(
    ("points", "max_error"),
    [
        pytest.param(RNG.random((3000, 3)) * [1, 1, 0], 0.03, id="flat"),
        pytest.param(RNG.random((500, 1)) * [1, 2, 3], 0.03, id="collinear"),
        pytest.param(np.eye(3)[:2], 0.001, id="two points"),
        pytest.param(SPHERE + np.array([5e5, 5.4e6, 100]), 0.1, id="UTM"),
        pytest.param(np.concatenate([SPHERE, SPHERE + 1e5]), 0.2, id="far apart"),
        pytest.param(1e-20 * SPHERE, 1e-21, id="tiny units"),
    ],
)
def test_degenerate_scans_arrive(points, max_error):
    assert (
        measure_error(points, pcwt.encode(points, 3000, effort="fast"), pcwt.Channel(10))
        < max_error
    )


def test_a_y_up_scene_returns_in_its_own_orientation():
    points = SPHERE * [1, 2, 3]
    frame = pcwt.encode(points, 2000, effort="fast", up="y")
    assert frame.placement.up == "y" and measure_error(points, frame, pcwt.Channel(10)) < 0.25


def test_best_beats_fast_and_reports_its_progress(room):
    fractions, options = [], {"n": 1600, "attributes": "none"}
    frames = (
        pcwt.encode(room, on_progress=fractions.append, **options),
        pcwt.encode(room, effort="fast", **options),
    )
    best, fast = (pcwt.estimate_distortion(room, frame).cd for frame in frames)
    assert best < 0.97 * fast
    assert fractions == sorted(fractions) and fractions[-1] == 1 and len(fractions) > 3


def test_the_forecast_matches_the_channel_and_a_target_selects_a_tiled_n(room, sent):
    forecast = pcwt.estimate_distortion(room, sent)
    scores = pcwt.compare(room, pcwt.decode(pcwt.send(sent, pcwt.Channel(5), seed=3)))
    assert (forecast.rms_error, forecast.cd) == pytest.approx(
        (scores.rms_error, scores.cd), rel=0.25
    )
    frame = pcwt.encode(room, target_error=forecast.rms_error, effort="fast", attributes="none")
    assert 2 * len(frame.symbols) == pytest.approx(4000, rel=0.3)
    assert pcwt.estimate_distortion(room, frame).rms_error <= forecast.rms_error


def test_intensity_is_sent_in_its_own_range():
    shape = pcwt.Shape(SPHERE, intensity=500 + 400 * SPHERE[:, 2])
    received = pcwt.send(pcwt.encode(shape, 4000, effort="fast"), pcwt.Channel(10), seed=0)
    decoded = pcwt.decode_shape(received, points=500)
    assert decoded.colors is None
    assert np.std(decoded.intensity - 500 - 400 * decoded.points[:, 2]) < 40


def test_the_attribute_fraction_trades_geometry_for_color(room):
    def score(fraction):
        frame = pcwt.encode(room, 6000, effort="fast", attribute_fraction=fraction)
        return pcwt.compare(room, pcwt.decode_shape(pcwt.send(frame, pcwt.Channel(5), seed=0)))

    low, high = score(0.05), score(0.5)
    assert low.cd < high.cd and low.y_psnr_db < high.y_psnr_db


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 2_000_002}, "from 8 to 2000000"),
        ({"n": 2000, "attributes": "color"}, "has no color"),
        ({"n": 200, "attributes": "color"}, "at least 1,026"),
        ({"n": 2000, "attributes": "normals"}, "must be auto, none, color or intensity"),
        ({"n": 2000, "attribute_fraction": 1}, "between 0 and 1"),
        ({"n": 2000, "snr_db": -30}, "snr_db"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(pcwt.PcwtError, match=message):
        pcwt.encode(SPHERE, effort="fast", **options)


def test_an_object_loses_nothing_where_tiling_starts(chair):
    frames = [pcwt.encode(chair, n, effort="fast") for n in (1024, 1026)]
    whole, tiled = (pcwt.estimate_distortion(chair, frame).rms_error for frame in frames)
    assert tiled < 1.04 * whole
    assert pcwt.decode(frames[1]).shape == (2048, 3)


def test_an_object_scene_names_a_missing_object_model(chair, repository):
    frame = pcwt.encode(chair, 1026, effort="fast")
    with pytest.raises(pcwt.PcwtError, match="need the object model with hash"):
        pcwt.decode(frame, model=repository / "models" / "default" / "tile.safetensors")


def test_the_commands_send_a_colored_scan(cli, room):
    result = cli(f"encode {ROOM_PATH} -n 5000 --effort fast")
    assert "2500 symbols (n=5000), z up, with color" in result.stdout and not result.stderr
    cli("channel tx.npy --snr 5 --seed 0")
    cli("decode rx.npy -o out.pcd")
    scores = pcwt.compare(room, "out.pcd")
    assert scores.rms_error < 0.12 and scores.y_psnr_db > 16

    cli("channel tx.npy --snr -8 --seed 0")
    with pytest.raises(pcwt.PcwtError, match="layout is lost"):
        cli("decode rx.npy -o lost.ply")
    assert not Path("lost.ply").exists()


def test_one_note_says_how_to_send_the_color(cli):
    result = cli(f"encode {ROOM_PATH} -n 16 --effort fast")
    assert result.stderr.count("not color; -n 1026 or more sends the color too") == 1
