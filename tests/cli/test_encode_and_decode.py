import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import pcwt
from pcwt import model_store
from pcwt.errors import PcwtError

UTM = np.array([512_345.678, 5_412_345.678, 301.0])


@pytest.fixture
def sent(cli, chair):
    """A chair at UTM coordinates, and its symbols."""
    pcwt.write_cloud(Path("chair.ply"), 0.6 * chair + UTM)
    return cli("encode chair.ply -n 200 --effort fast")


def compute_cd(output="out.ply", reference="chair.ply"):
    return pcwt.compare(reference, output).cd


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_chair_at_utm_coordinates_is_decoded_there(cli, sent):
    symbols = np.load("tx.npy")
    assert (symbols.dtype, symbols.shape) == (np.complex64, (100,))
    assert np.mean(abs(symbols) ** 2) == pytest.approx(1, abs=1e-5)
    cli("channel tx.npy --snr 5 --seed 0")
    assert cli("decode rx.npy").stderr == ""
    expected = float(re.search(r"expect CD (\S+)", sent.stdout)[1])
    assert compute_cd() == pytest.approx(expected, rel=0.25)
    assert compute_cd() < 3e-3


def test_symbols_from_the_users_own_channel(cli, sent, chair):
    noisy = np.load("tx.npy") + np.random.default_rng(0).normal(0, 0.2, 200).view(complex)
    np.save("mine.npy", noisy)
    notes = cli("decode mine.npy").stderr
    assert "normalized coordinates" in notes
    assert "estimated" in notes
    assert compute_cd(reference=chair) < 3e-3
    cli("decode mine.npy --meta tx.npy.json")
    assert compute_cd() < 3e-3
    np.save("tx.npy", noisy)
    with pytest.raises(PcwtError, match="--meta"):
        cli("decode tx.npy")


def test_the_sidecar_names_the_model_and_another_is_rejected(cli, sent):
    cli("encode chair.ply -n 200 --model paper-small --effort fast")
    cli("decode tx.npy")
    assert compute_cd() < 8e-3
    with pytest.raises(PcwtError, match=r"tx\.npy.*hash"):
        cli("decode tx.npy --model default")


def test_a_burst_finds_its_model_by_hash(cli, sent):
    cli("modulate tx.npy -o burst.sigmf-meta")
    cli("demodulate burst.sigmf-meta -o rx.npy")
    cli("decode rx.npy")
    assert compute_cd() < 3e-3


def test_a_directory_keeps_its_paths_and_continues_after_an_invalid_file(cli, chair_file):
    Path("in/nested").mkdir(parents=True)
    shutil.copy(chair_file, "in/nested/a.ply")
    Path("in/nested/a.off").write_text("OFF4 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 1 2\n3 0 1 3\n")
    Path("in/bad.ply").touch()
    with pytest.raises(PcwtError, match="1 of 3"):
        cli("encode in -n 200 --effort fast")
    cli("channel tx --snr 10")
    cli("decode rx")
    assert sorted(path.name for path in Path("out/nested").iterdir()) == ["a.off.ply", "a.ply.ply"]
    assert compute_cd("out/nested/a.ply.ply", chair_file) < 3e-3


def test_a_target_chooses_the_smallest_n_that_reaches_it(cli, sent):
    def encode(options):
        line = cli(f"encode chair.ply --effort fast --snr 3 {options}").stdout
        return [float(x) for x in re.search(r"n=(\d+).*D1 (\S+)", line).groups()]

    _, target = encode("-n 100")
    n, reached = encode(f"--target-psnr {target}")
    assert 60 < n < 160
    assert encode(f"-n {n - 2:g}")[1] <= target <= reached


def test_the_forecast_error_is_that_of_the_whole_input_in_its_units(repository):
    room = pcwt.read_shape(repository / "examples" / "room.ply").points * 1000 + UTM
    sent = pcwt.encode(room, 200, effort="fast", up="y")
    forecast = pcwt.estimate_distortion(room, sent, snr_db=10)
    scores = pcwt.compare(room, pcwt.decode(pcwt.send(sent, pcwt.Channel(10), seed=0)))
    assert forecast.rms_error == pytest.approx(scores.rms_error, rel=0.15)
    assert forecast.p95_error == pytest.approx(scores.p95_error, rel=0.15)
    with pytest.raises(PcwtError, match="not an encoding"):
        pcwt.estimate_distortion(room + 1, sent)


def test_a_target_error_selects_the_smallest_n_within_it(cli, chair):
    def estimate_error(n):
        return pcwt.estimate_distortion(chair, pcwt.encode(chair, n, **options)).rms_error

    options = {"effort": "fast", "up": "z"}
    target = estimate_error(100)
    n = 2 * len(pcwt.encode(chair, target_error=target, **options).symbols)
    assert 60 < n < 160
    assert estimate_error(n) <= target < estimate_error(n - 2)
    np.save("chair.npy", chair)
    line = cli(f"encode chair.npy --target-error {target} --effort fast --up z").stdout
    assert f"(n={n})" in line
    assert f"RMS error {estimate_error(n):.4g}," in line


def test_the_channel_changes_the_forecast_and_the_optimized_symbols(cli, chair):
    def run_encode(options):
        line = cli(f"encode chair.npy --snr 10 --up z {options}").stdout
        return float(re.search(r"expect CD (\S+)", line)[1]), np.load("tx.npy")

    np.save("chair.npy", chair)
    awgn_cd, awgn_symbols = run_encode("")
    cd, symbols = run_encode("--channel rayleigh:erasure=0.4")
    assert cd > 1.2 * awgn_cd
    assert np.abs(symbols - awgn_symbols).max() > 0.01


def test_a_target_gives_the_same_symbols_and_axis_as_asking_for_that_n(cli, chair):
    np.save("y_up.npy", chair[:, [0, 2, 1]])
    target_output = cli("encode y_up.npy --effort fast --target-psnr 34").stdout
    symbols = np.load("tx.npy")
    assert cli(f"encode y_up.npy --effort fast -n {2 * len(symbols)}").stdout == target_output
    assert np.array_equal(np.load("tx.npy"), symbols)


def test_a_mixed_directory_decodes_as_its_files_do_alone(cli, cones):
    for index, options in enumerate(["-n 16", "-n 200", "--model paper-small", "-n 16"]):
        cli(f"encode {cones / f'{index}.ply'} -o tx/{index}.npy --effort fast {options}")
    cli("channel tx --snr 5")
    np.save("rx/odd.npy", np.ones(2, complex))
    with pytest.raises(PcwtError, match="1 of 5"):
        cli("decode rx")
    for index in range(4):
        cli(f"decode rx/{index}.npy")
        assert compute_cd(f"out/{index}.ply", "out.ply") < 1e-5
    with pytest.raises(PcwtError, match="5 of 5"):
        cli("decode rx --points 0")


def test_a_file_of_several_clouds_needs_an_index(cli, chair):
    np.save("two.npy", np.stack([chair, chair + 5]))
    with pytest.raises(PcwtError, match=r"2 clouds.*--index"):
        cli("encode two.npy")
    cli("encode two.npy --index 1 --effort fast")
    center = json.loads(Path("tx.npy.json").read_text())["placement"]["centre"]
    assert center == pytest.approx([5, 5, 5])


def test_omitted_attributes_are_noted_once(cli, chair):
    Path("in").mkdir()
    rows = np.vstack([np.hstack([chair, chair]), np.full((3, 6), np.nan)])
    for name in "ab":
        np.savetxt(f"in/{name}.csv", rows, delimiter=",", header="x,y,z,nx,ny,nz", comments="")
    notes = cli("encode in --effort fast").stderr
    assert (notes.count("dropped 3"), notes.count("only positions are sent")) == (2, 1)


def test_simulate_scores_what_it_writes(cli, sent):
    printed = cli("simulate chair.ply --snr 5 --seed 1 -o out.ply --picture out.png").stdout
    assert float(re.search(r"CD (\S+)", printed)[1]) == pytest.approx(compute_cd(), rel=0.01)
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("encode absent.ply", "absent.ply: no such file"),
        ("encode empty.ply", "empty.ply.*empty"),
        ("encode truncated_file.ply", "truncated_file.ply.*truncated"),
        ("encode chair.ply -n 15", "even"),
        ("encode chair.ply -n 0", "even and positive"),
        ("encode chair.ply -n 2000002", "supports even n from 8 to 2000000"),
        ("encode chair.ply -n 64 --model paper-small", "supports n=16 and n=200"),
        ("encode chair.ply --snr nan", "SNR must be a number"),
        ("encode chair.ply --model absent", "absent: no such model"),
        ("encode chair.ply --model chair.ply", "chair.ply: not a pcwt model"),
        ("encode chair.ply --target-psnr 90 --effort fast", "no n reaches"),
        ("encode chair.ply --target-error 1e-6 --effort fast", "no n reaches an RMS error"),
        ("encode chair.ply --target-error -1", "--target-error must be a positive"),
        ("encode chair.ply --target-error 1 -n 16", "-n and --target-error each select n"),
        ("decode tx.npy --picture out.gif", "out.gif"),
        ("decode . --picture out.png", "--picture draws one cloud"),
        ("encode chair.ply -o chair.ply", "replace the input"),
        ("simulate chair.ply --snr nan -o out.ply", "SNR must be a number"),
        ("simulate chair.ply --snr 5 -o out.ply --picture out.gif", "out.gif"),
        ("decode real.npy", "real.npy.*real-valued"),
        ("decode nan.npy", "nan.npy.*not finite"),
        ("decode short.npy", "short.npy.*does not support n=4"),
        ("decode scaled.npy", "scaled.npy.*mean power"),
        ("decode tx.npy --snr nan", "SNR must be a number"),
        ("decode tx.npy --points 0", "number of points"),
        ("decode tx.npy -o tx.npy", "replace the input"),
    ],
)
def test_invalid_input_gets_one_message_and_writes_nothing(cli, sent, line, cause):
    Path("empty.ply").touch()
    Path("truncated_file.ply").write_bytes(Path("chair.ply").read_bytes()[:5000])
    np.save("real.npy", np.ones(8))
    np.save("nan.npy", np.full(8, np.nan + 0j))
    np.save("short.npy", np.ones(2, complex))
    np.save("scaled.npy", np.full(8, 1000j))
    before = read_files()
    with pytest.raises(PcwtError, match=cause):
        cli(line)
    assert read_files() == before


def test_missing_weights_are_an_error_and_not_a_random_initialization(cli, sent):
    from safetensors.torch import load_file, save_file

    file = model_store.open_model("paper-small").get_weight_file(16)
    tensors = load_file(file.path)
    del tensors["receiver.pool.vectors"]
    save_file(tensors, "part.safetensors", {"pcwt": json.dumps(file.header)})
    with pytest.raises(PcwtError, match=r"part\.safetensors.*pool\.vectors"):
        cli("encode chair.ply --model part.safetensors")


def test_outliers_are_counted_and_simulate_agrees_with_compare(cli):
    directions = np.random.default_rng(0).normal(size=(5000, 3))
    sphere = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    pcwt.write_cloud("in.ply", np.vstack([sphere, 50 * np.eye(3)]))
    simulated = cli("simulate in.ply --snr 5 --seed 0 --effort fast -o out.ply")
    assert "removed 3 isolated points" in simulated.stderr
    scores = json.loads(cli("compare in.ply out.ply --json").stdout)
    assert "CD {cd:.2e}  D1 {d1_db:.2f} dB  D2 {d2_db:.2f} dB".format(**scores) in simulated.stdout
    assert f"RMS error {scores['rms_error']:.4g}," in simulated.stdout
    with pytest.warns(UserWarning, match="removed 3 isolated"):
        pcwt.encode("in.ply", effort="fast")
    with pytest.warns(UserWarning, match="removed 3 isolated"):
        pcwt.unit_points("in.ply")
