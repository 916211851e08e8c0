import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from typer.testing import CliRunner

from pcwt import model_store
from pcwt.bench import sweep
from pcwt.bench.config import BenchmarkConfig
from pcwt.bench.learned import LearnedMethod
from pcwt.bench.method import OperatingPoint
from pcwt.bench.samples import SampleLoader
from pcwt.channels.channel import Channel
from pcwt.cli import app
from pcwt.codec import Receiver, Transmitter
from pcwt.datasets import find_shapes
from pcwt.errors import PcwtError
from pcwt.files.images import serialize_figure
from pcwt.files.shapes import read_shape, write_cloud
from pcwt.files.shapes.writing import write_decoded_cloud
from pcwt.files.signature import read_signature
from pcwt.geometry.metrics import compute_point_to_point_metrics
from pcwt.nn.models.base import System
from pcwt.nn.models.classifier.model import ShapeClassifier
from pcwt.nn.models.paper.model import PaperConfig
from pcwt.nn.models.paper.point_bert import PointBertConfig
from pcwt.nn.models.serialization import load_weights, save_weights
from pcwt.reporting.figures import FIGURE_SIGNATURE_KIND
from pcwt.reporting.rendering import render_results

FAST_OPTIONS = ("-n", 16, "--snr", 5, "--effort", "fast", "--up", "z")


def save_model(path, seed, **training):
    encoder = PointBertConfig(patches=4, patch_points=4, patch_width=8, width=8, depth=1, heads=1)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        system = System(PaperConfig(16, 16, encoder, hidden=8, pool_width=16, folding_width=4))
    save_weights(
        path, system, {"run": {"epochs": 3, "core_minutes": 2}, "training": training}, force=True
    )


def save_shape(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.random.default_rng(seed).uniform(size=(200, 3)) * [3, 2, 1])


def run_bench(*arguments):
    return CliRunner().invoke(app, ["bench", *map(str, arguments)], catch_exceptions=False)


def read_results(directory="out"):
    return json.loads(Path(directory, "results.json").read_text())


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Four test shapes in two classes, a training split, and a tiny default model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_store, "MODELS_DIRECTORY", tmp_path / "models")
    save_model(tmp_path / "models/default/n16.safetensors", 0)
    for seed in range(8):
        label, split = ("bed", "cup")[seed % 2], ("test", "train")[seed // 4]
        save_shape(tmp_path / f"shapes/{label}/{split}/{seed}.npy", seed)
    return tmp_path


@pytest.fixture
def score_shapes(workspace, monkeypatch):
    """Runs the bench without drawing, and returns each cloud's CD by shape, method and SNR."""
    monkeypatch.setattr("pcwt.reporting.rendering.render_results", lambda *arguments: None)

    def score_shapes(*options, output="out"):
        run_bench("shapes", *FAST_OPTIONS, "-o", output, *options)
        rows = read_table(workspace / output / "clouds.csv")
        return {(r["shape"], r["method"], r["snr_db"]): float(r["cd"]) for r in rows}

    return score_shapes


def test_the_scores_are_those_of_the_codec(score_shapes, workspace):
    actual = score_shapes()
    expected = []
    for entry in find_shapes("shapes", "test"):
        sample = SampleLoader().load(entry)
        (sent,) = Transmitter().encode([sample.cloud], 16, "fast")
        symbols, variance = Channel(5).apply(sent.symbols, sample.create_noise_generator(16, 5.0))
        expected.append(
            sample.reference.compute_scores(
                Receiver().reconstruct(symbols[None], variance[None])[0]
            )
        )
    distances = [score.cd for score in expected]
    assert list(actual.values()) == pytest.approx(distances, rel=1e-5)
    results = read_results()
    (row,) = results["rows"]
    assert (row["method"], row["n"], row["snr_db"], row["clouds"]) == ("default", 16, 5, 4)
    assert row["d2_db"] == pytest.approx(np.mean([score.d2_db for score in expected]), rel=1e-5)
    assert row["cd_ci95"] == pytest.approx(3.1824 * np.std(distances, ddof=1) / 2, rel=1e-3)
    assert (
        row["settings"]["model_hash"] == model_store.open_model("default").get_weight_file(16).hash
    )
    classes = {r["class"]: float(r["cd"]) for r in read_table(workspace / "out/classes.csv")}
    assert classes == pytest.approx(
        {"bed": np.mean(distances[:2]), "cup": np.mean(distances[2:])}, rel=1e-5
    )
    assert str(workspace) not in json.dumps(results)


def test_without_an_output_it_only_prints(workspace):
    lines = run_bench("shapes", "--effort", "fast", "--limit", 2).stdout.splitlines()
    assert lines[0] == "2 clouds from shapes, z up; AWGN; seed 0"
    assert [line.split()[:4] for line in lines[2:5]] == [
        ["default", "fast", "16", snr] for snr in ("0", "5", "10")
    ]
    assert lines[5:] == ["Not run: default at n=200: supports only n=16"]
    assert sorted(path.name for path in workspace.iterdir()) == ["models", "shapes"]


def test_scores_do_not_depend_on_the_batch_or_the_limit(score_shapes, monkeypatch):
    together = score_shapes()
    assert score_shapes("--seed", 1, output="other") != together
    for key, distance in score_shapes("--limit", 2, output="few").items():
        assert distance == pytest.approx(together[key], rel=1e-5)
    monkeypatch.setattr(sweep, "BATCH_SIZE", 1)
    assert score_shapes(output="alone") == pytest.approx(together, rel=1e-5)


@pytest.mark.parametrize("name", ["limit", "worker_count"])
def test_counts_must_be_positive(name):
    with pytest.raises(PcwtError, match=f"{name} must be at least 1; got 0"):
        BenchmarkConfig(Path("shapes"), **{name: 0})


def test_workers_give_the_same_scores(score_shapes, workspace):
    for seed in range(50):
        save_shape(workspace / f"shapes/jar/test/{seed}.npy", seed)
    assert score_shapes("--workers", 2) == pytest.approx(
        score_shapes("--workers", 1, output="one"), rel=1e-5
    )


def test_an_interrupted_run_resumes(score_shapes, monkeypatch):
    expected = score_shapes(output="whole")
    monkeypatch.setattr(sweep, "BATCH_SIZE", 1)
    measure, measured = sweep._score_method, []

    def interrupt_once(method, samples, *arguments):
        measured.append(samples[0].name)
        if len(measured) == 3:
            raise RuntimeError("interrupted")
        return measure(method, samples, *arguments)

    monkeypatch.setattr(sweep, "_score_method", interrupt_once)
    with pytest.raises(RuntimeError, match="interrupted"):
        score_shapes("--workers", 1)
    assert score_shapes("--workers", 1) == pytest.approx(expected, rel=1e-5)
    assert measured[2:] == ["cup/test/1.npy", "cup/test/1.npy", "cup/test/3.npy"]


@pytest.mark.parametrize(
    "change",
    [
        "shape",
        "model",
        ("--seed", 1),
        ("--rotate",),
        ("--up", "y"),
        ("--erasure", 0.5),
        ("--channel", "rapp"),
    ],
    ids=str,
)
def test_stale_scores_are_never_reused(score_shapes, workspace, change):
    before, options = score_shapes(), ()
    if change == "shape":
        save_shape(workspace / "shapes/bed/test/0.npy", 99)
    elif change == "model":
        save_model(workspace / "models/default/n16.safetensors", 1)
    else:
        options = change
    assert (
        before
        != score_shapes(*options)
        == pytest.approx(score_shapes(*options, output="new"), rel=1e-5)
    )


def test_effort_applies_to_models_but_not_to_baselines(score_shapes, workspace):
    for name in ("models/paper-small/n16", "mine", "other/mine", "no-signal"):
        save_model(workspace / f"{name}.safetensors", 0)
    models = [f"--model={name}.safetensors" for name in ("mine", "mine", "other/mine", "no-signal")]
    options = ("--limit", 1, "--against", "paper-small")
    (fast,) = set(score_shapes(*options, *models).values())
    names = [method["name"] for method in read_results()["methods"]]
    assert names == ["default", "mine", "other/mine", f"{workspace.name}/no-signal", "paper-small"]
    default, baseline = score_shapes(*options, "--effort", "best").values()
    assert default != baseline == fast
    assert [method["effort"] for method in read_results()["methods"]] == ["best", "fast"]


def test_a_baseline_that_cannot_run_is_listed_with_the_reason(score_shapes, workspace, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("pcwt.bench.baselines.ldpc_link.find_spec", lambda name: None)
    score_shapes("--against", "all", "--fading", "rayleigh", "--block", 4, "--pilots", 1)
    results = read_results()
    assert [(r["method"], r["pilots"]) for r in results["rows"]] == [
        ("default", 2),
        ("no-signal", 2),
    ]
    reasons = {skipped["method"]: skipped["reason"] for skipped in results["unavailable"]}
    assert "train the recipe sept-small" in reasons["sept-small"]
    assert "pip install sionna-no-rt" in reasons["octree-ldpc"]
    assert "tmc3 is not on the PATH" in reasons["gpcc-capacity"]
    assert "AWGN only" in reasons["octree-capacity"] == reasons["codebook-capacity"]
    assert (
        "both a train and a test"
        in run_bench("shapes/bed/test", *FAST_OPTIONS, "--against=all").stdout
    )


def test_differences_are_paired_with_the_first_model_of_the_user(score_shapes, workspace):
    save_model(workspace / "mine.safetensors", 1)
    distances = score_shapes("--model", "mine.safetensors")
    differences = np.subtract(list(distances.values())[0::2], list(distances.values())[1::2])
    default_row, reference_row = read_results()["rows"]
    assert "cd_difference" not in reference_row
    assert default_row["cd_difference"] == pytest.approx(differences.mean(), rel=1e-3)
    expected_interval = 3.1824 * differences.std(ddof=1) / 2
    assert default_row["cd_difference_ci95"] == pytest.approx(expected_interval, rel=1e-3)


def test_saved_clouds_reproduce_the_scores_and_stale_ones_are_removed(score_shapes, workspace):
    score_shapes()
    distances = score_shapes("--save-clouds")
    for (name, method, _), expected in distances.items():
        reference = read_shape(f"out/clouds/reference/{name}.ply").points
        received = read_shape(f"out/clouds/received/{method}/n16_snr5/{name}.ply").points
        assert compute_point_to_point_metrics(reference, received)[0] == pytest.approx(expected)
    directory = workspace / "out/clouds/reference"
    write_cloud(directory / "original.ply", reference)
    write_decoded_cloud(directory / "decoded.ply", reference)
    score_shapes("--save-clouds", "--limit", 1)
    assert len(list(workspace.glob("out/clouds/**/*.ply"))) == 4
    score_shapes("--limit", 1)
    remaining_names = {path.name for path in directory.parent.rglob("*")}
    assert remaining_names == {"reference", "original.ply", "decoded.ply"}


def test_saved_clouds_that_are_inputs_are_not_removed(score_shapes, workspace):
    score_shapes("--save-clouds")
    options = ("out/clouds/reference", *FAST_OPTIONS, "--limit", 1, "-o", "out")
    with pytest.raises(PcwtError, match="--save-clouds would write into this input directory"):
        run_bench(*options, "--save-clouds")
    run_bench(*options)
    assert len(list(workspace.glob("out/clouds/reference/**/*.ply"))) == 4


def test_saved_clouds_are_not_inputs_of_the_next_run(score_shapes, workspace):
    save_shape(workspace / "out/clouds/mine.npy", 0)
    for _ in range(2):
        run_bench("out/clouds", *FAST_OPTIONS, "--save-clouds", "-o", "out")
        assert read_results()["data"]["clouds"] == 1


def test_accuracy_is_the_fraction_of_correctly_classified_clouds(
    score_shapes, workspace, monkeypatch
):
    score_shapes()
    monkeypatch.setattr(ShapeClassifier, "classify_cloud", lambda self, points: "bed")
    score_shapes("--accuracy")
    assert read_results()["rows"][0]["accuracy"] == 0.5
    classes = {r["class"]: r["accuracy"] for r in read_table(workspace / "out/classes.csv")}
    assert classes == {"bed": "1", "cup": "0"}
    (workspace / "shapes/cup").rename(workspace / "shapes/mug")
    with pytest.raises(PcwtError, match=r"ModelNet40's classes.*'mug'"):
        score_shapes("--accuracy")


def test_labels_reach_the_report_and_the_latex_table(workspace):
    options = ("--limit", 1, "--against", "no-signal", "-o", "out")
    printed = run_bench("shapes", *FAST_OPTIONS, *options, "--label", "default=Ours_1").stdout
    assert printed.splitlines()[2].startswith("Ours_1 ")
    assert "\nOurs\\_1 & fast & $16$ & $5$ & " in Path("out/results.tex").read_text()
    page = Path("out/report.html").read_text("utf-8")
    assert page.index("<td>Ours_1") < page.index("the lowest CD") < page.index("<figure>")
    run_bench("out", "--redraw", "--label", "default=Theirs", "--hide", "no-signal")
    assert "\nTheirs & " in Path("out/results.tex").read_text()
    with pytest.raises(PcwtError, match="mine: no such method in this run"):
        run_bench("out", "--redraw", "--hide", "mine")


def test_the_codebook_excludes_test_shapes_and_an_outage_scores_as_no_signal(score_shapes):
    baseline_names = ("codebook-capacity", "octree-capacity", "no-signal")
    score_shapes(*(f"--against={name}" for name in baseline_names))
    codebook, octree, floor = (
        {r["method"]: r for r in read_results()["rows"]}[n] for n in baseline_names
    )
    assert codebook["settings"]["shapes"] == 4
    assert 0.005 < codebook["cd"] < floor["cd"] == octree["cd"]
    assert (codebook["lost"], octree["lost"]) == (0, 1)


def test_one_up_axis_applies_to_the_whole_directory(score_shapes, monkeypatch):
    calls = []
    monkeypatch.setattr(
        Transmitter, "select_up_axis", lambda _, clouds, n: calls.append(clouds) or "y"
    )
    assert score_shapes("--up", "auto", "--limit", 1) == score_shapes(
        "--up", "y", "--limit", 1, output="y"
    )
    assert [len(clouds) for clouds in calls] == [4]
    assert read_results()["up"] == "y"


def test_an_unreadable_shape_is_named_and_counted(workspace):
    (workspace / "shapes/bed/test/broken.ply").write_text("ply\n")
    printed = run_bench("shapes", "--effort", "fast").stdout
    assert "Unreadable: bed/test/broken.ply: " in printed
    assert "1 of 5 shapes could not be read" in printed


def test_results_inside_the_input_directory_are_not_read_as_shapes(score_shapes, workspace):
    for label in ("bed", "cup"):
        shutil.rmtree(workspace / "shapes" / label / "train")
    assert score_shapes(output="shapes/out") == score_shapes(output="shapes/out")
    assert read_results("shapes/out")["data"]["unreadable"] == []


def test_one_encoding_is_reused_for_every_snr(workspace, monkeypatch):
    method, calls = LearnedMethod("default", "default", "fast", None, ""), []
    encode = method.transmitter.encode
    monkeypatch.setattr(method.transmitter, "encode", lambda *a: calls.append(a[1:3]) or encode(*a))
    samples = [SampleLoader().load(entry) for entry in find_shapes("shapes", "test")]
    assert (
        len(
            list(
                method.transmit_samples(
                    samples, [OperatingPoint(16, Channel(snr)) for snr in (0, 5, 10)]
                )
            )
        )
        == 3
    )
    assert calls == [(16, "fast")]


def test_weights_replaced_during_a_run_are_rejected(workspace):
    method, operating_point = (
        LearnedMethod("default", "default", "fast", None, ""),
        OperatingPoint(16, Channel(5)),
    )
    method.get_settings(operating_point)
    save_model(workspace / "models/default/n16.safetensors", 1)
    with pytest.raises(PcwtError, match="changed while the bench was running"):
        next(
            method.transmit_samples(
                [SampleLoader().load(find_shapes("shapes", "test")[0])], [operating_point]
            )
        )


def test_figures_and_report_keep_users_text_plain_and_can_be_redrawn(
    score_shapes, workspace, monkeypatch
):
    name = r"=<b>$\oops$"
    (workspace / "shapes/bed").rename(workspace / "shapes" / name)
    save_model(workspace / "models/paper-small/n16.safetensors", 1)
    save_model(workspace / f"{name}.safetensors", 2, beta=0.5, channel={"snr_db": [3, 3]})
    with monkeypatch.context() as patch:
        patch.setattr("pcwt.bench.figure_data.GALLERY_SHAPE_COUNT", 1)
        score_shapes("--model", f"{name}.safetensors", "--against", "paper-small")
    first = read_table(workspace / "out/clouds.csv")[1]
    assert (first["class"], first["method"]) == (f"'{name}", f"'{name}")

    pool = load_weights(model_store.open_model(f"{name}.safetensors").files[0]).receiver.pool
    (point,) = read_results()["exhibits"]["orthogonality"]
    assert (point["training_snr_db"], point["beta"]) == (3, 0.5)
    assert point["error"] == pytest.approx(pool.compute_orthogonality_error().item())
    pool = load_weights(model_store.open_model("paper-small").files[0]).receiver.pool
    np.testing.assert_allclose(
        np.load("out/exhibits.npz")["gram_0"], pool.compute_gram_matrix().detach()
    )

    monkeypatch.undo()
    shutil.rmtree(workspace / "shapes")
    run_bench(workspace / "out", "--redraw")
    figure_names = {"quality-snr", "gallery-n16", "folding", "gram", "orthogonality"}
    for suffix, magic in (("png", b"\x89PNG"), ("pdf", b"%PDF")):
        drawn = {path.stem: path.read_bytes()[:4] for path in workspace.glob(f"out/*.{suffix}")}
        assert drawn == dict.fromkeys(figure_names, magic)
    page = (workspace / "out/report.html").read_text("utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 5
    assert "=&lt;b&gt;" in page and "<b>" not in page
    assert "3 epochs in 2 core-minutes" in page

    (workspace / "out/exhibits.npz").write_bytes(b"other")
    with pytest.raises(PcwtError, match="from another run"):
        run_bench(workspace / "out", "--redraw")


def test_a_new_run_removes_the_figures_of_the_last(score_shapes, workspace):
    score_shapes()
    for name in ("gram.png", "mine.png"):
        (workspace / "out" / name).touch()
    (workspace / "out/gallery-n200.png").write_bytes(
        serialize_figure(Figure(), "png", FIGURE_SIGNATURE_KIND)
    )
    score_shapes("--seed", 1)
    assert sorted(path.name for path in workspace.glob("out/*.png")) == ["gram.png", "mine.png"]


@pytest.mark.parametrize(
    "name",
    [
        "results.json",
        "report.html",
        "results.tex",
        "clouds.csv",
        "exhibits.npz",
        "scores.sqlite",
        "quality-snr.pdf",
    ],
)
def test_an_unrelated_file_is_replaced_only_with_force(score_shapes, workspace, name):
    (workspace / "out").mkdir()
    (workspace / "out" / name).write_text('{"format_version": 1, "rows": []}')
    with pytest.raises(PcwtError, match=f"{name}: exists.*--force"):
        score_shapes("--limit", 1)
    assert (workspace / "out" / name).read_text() == '{"format_version": 1, "rows": []}'
    assert score_shapes("--limit", 1, "--force")


def test_an_edited_latex_table_is_replaced_only_with_force(workspace):
    options = ("shapes", *FAST_OPTIONS, "--limit", 1, "-o", "out")
    run_bench(*options)
    path = workspace / "out/results.tex"
    table = path.read_text()
    path.write_text(edited_table := f"\\section{{Results}}\n{table}")
    for arguments in (options, ("out", "--redraw")):
        with pytest.raises(PcwtError, match=r"results\.tex: exists.*--force"):
            run_bench(*arguments)
    assert path.read_text() == edited_table
    run_bench("out", "--redraw", "--force")
    assert path.read_text() == table


def test_figures_without_a_signature_are_redrawn_if_the_results_list_them(workspace):
    run_bench("shapes", *FAST_OPTIONS, "--limit", 1, "-o", "out")
    Figure().savefig("out/quality-snr.png")
    run_bench("out", "--redraw")
    assert read_signature(workspace / "out/quality-snr.png", FIGURE_SIGNATURE_KIND)


@pytest.mark.parametrize(
    "change",
    [{"exhibits": {}}, {"rows": []}, {"rows": [{"n": 16}]}, {"data": None}, {"methods": [1]}],
    ids=str,
)
def test_redrawing_edited_results_gives_one_error_and_writes_nothing(
    score_shapes, workspace, change
):
    score_shapes("--limit", 1)
    (workspace / "out/exhibits.npz").unlink()
    Path("out/results.json").write_text(json.dumps(read_results() | change))
    with pytest.raises(PcwtError, match=r"results\.json: is damaged or was edited"):
        render_results(workspace / "out", workspace / "redrawn")
    assert not (workspace / "redrawn").exists()


def test_a_full_disk_keeps_the_scores_and_does_not_advise_deleting_them(
    score_shapes, limit_file_size
):
    score_shapes("--limit", 1)
    with limit_file_size(100), pytest.raises(PcwtError, match="scores are intact") as caught:
        score_shapes("--seed", 1)
    assert "delete" not in str(caught.value)
    assert (
        "1 scores were reused"
        in run_bench("shapes", *FAST_OPTIONS, "--limit", 1, "-o", "out").stderr
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["shapes", "-n", 15], "must be even"),
        (["shapes", "-n", 18], "no method can run. default at n=18: supports only n=16"),
        (["shapes", "--snr", "nan"], "SNR must be a number"),
        (["shapes", "--against", "draco"], "draco: no such baseline; choose all, paper-small"),
        (["shapes", "--model", "absent"], "absent: no such model"),
        (["shapes", "-o", "shapes"], "is the input directory"),
        (["shapes", "--label", "default"], "--label takes METHOD=TEXT"),
        (["shapes", "--hide", "default"], "leaves no method"),
        (["shapes", "--redraw"], "results.json: no such file"),
        (["absent"], "absent: no such directory"),
    ],
)
def test_invalid_options_write_nothing(workspace, arguments, message):
    with pytest.raises(PcwtError, match=message):
        run_bench("-o", "out", *arguments)
    assert not (workspace / "out").exists()
