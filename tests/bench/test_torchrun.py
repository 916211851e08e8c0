"""The bench in two processes on this machine, against the bench in one."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

BENCH_COMMAND = "bench shapes -n 16 --snr 5 --effort fast --up z --device cpu"
# Three batches, so that one process has nothing to do in the last round.
SHAPE_COUNT = 40


@pytest.fixture(autouse=True)
def shapes(cli):
    Path("shapes").mkdir()
    for seed in range(SHAPE_COUNT):
        np.save(f"shapes/{seed:02}.npy", np.random.default_rng(seed).uniform(size=(200, 3)))


def read_scores(directory):
    with Path(directory, "clouds.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["shape"] for row in rows], [float(r[k]) for r in rows for k in ("cd", "d2_db")]


def test_two_processes_resume_the_run_of_one_and_give_its_scores(torchrun, cli, monkeypatch):
    monkeypatch.setattr(
        "pcwt.reporting.rendering.render_results", lambda source, output, force: None
    )
    cli(f"{BENCH_COMMAND} -o one")
    cli(f"{BENCH_COMMAND} -o two --limit 7")
    run = torchrun(
        f"{BENCH_COMMAND} -o two",
        "import pcwt.bench.output as o, pcwt.reporting.rendering as r; "
        "o.save_results = r.render_results = None",
    )
    assert run.returncode == 0, run.stderr
    (names, expected), (actual_names, actual) = read_scores("one"), read_scores("two")
    assert actual_names == names and len(names) == SHAPE_COUNT
    assert actual == pytest.approx(expected, rel=1e-4)
    assert run.stdout.count(f"{SHAPE_COUNT} clouds from shapes") == 1
    assert run.stderr.count("7 scores were reused") == 1
    assert json.loads(Path("two/results.json").read_text())["machine"]["processes"] == 2
    assert Path("two/report.html").exists()


def test_a_failure_in_one_process_stops_both_and_one_process_resumes(torchrun, cli, monkeypatch):
    fail_after_a_batch = (
        "from pcwt.bench import sweep; from pcwt import PcwtError\n"
        "record = sweep.ScoreCache.put_scores\n"
        "def fail(*arguments): record(*arguments); raise PcwtError('the disk is full')\n"
        "sweep.ScoreCache.put_scores = fail"
    )
    run = torchrun(f"{BENCH_COMMAND} -o out", fail_after_a_batch)
    assert run.returncode and run.stderr.count("error: the disk is full") == 1
    assert "pcwt/bench" not in run.stderr
    assert not Path("out/results.json").exists()

    monkeypatch.setattr(
        "pcwt.reporting.rendering.render_results", lambda source, output, force: None
    )
    # The first process may have been stopped before the end of its own batch.
    assert re.search("(16|32) scores were reused", cli(f"{BENCH_COMMAND} -o out").stderr)
    assert len(read_scores("out")[0]) == SHAPE_COUNT


def test_processes_with_different_shapes_are_rejected(torchrun):
    shutil.copytree("shapes", "elsewhere/shapes", ignore=shutil.ignore_patterns("07.npy"))
    run = torchrun(BENCH_COMMAND, "os.chdir('elsewhere')")
    assert run.returncode and "do not all have the same shapes" in run.stderr
    assert not run.stdout
