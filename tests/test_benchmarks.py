import re

import pytest

import pcwt


def test_the_example_chair_is_the_generated_one(run_script, chair_file, tmp_path):
    run_script("benchmarks/make_shapes.py", tmp_path)
    assert pcwt.compare(chair_file, tmp_path / "chair.ply").cd < 1e-9


def test_the_example_room_is_the_generated_one(run_script, repository, tmp_path):
    room_file = repository / "examples" / "room.ply"
    run_script("benchmarks/make_shapes.py", "--room", tmp_path / "room.ply")
    scores = pcwt.compare(room_file, tmp_path / "room.ply")
    assert scores.p95_error < 1e-6
    assert scores.y_psnr_db > 40
    assert room_file.stat().st_size <= 600_000


def test_the_robustness_measurement_scores_every_case(run_script, cones):
    output = run_script("benchmarks/measure_robustness.py", cones, "--limit", 1)
    assert len(re.findall(r"[+-]\d+\.\d%", output)) == 5 * 6
    assert "Bursts lost: 0" in output


def parse_table(output):
    header, _, *rows = (line.strip("|").split("|") for line in output.strip().splitlines())
    return [
        {name.strip(): cell.strip() for name, cell in zip(header, row, strict=True)} for row in rows
    ]


def test_the_speed_measurement_reports_two_times_and_their_ratio(run_script, cones):
    output = run_script("benchmarks/measure_speed.py", cones, "--only", "neighbors", "--repeats", 1)
    pattern = r"\| Matching .* \| (\S+) ms \| SciPy's KD-tree \| (\S+) ms \| (\S+) \|"
    measured_ms, baseline_ms, ratio = map(float, re.search(pattern, output).groups())
    assert measured_ms > 0
    assert ratio == pytest.approx(measured_ms / baseline_ms, rel=0.02, abs=0.006)


def test_the_design_measurement_applies_and_scores_its_changes(run_script, cones):
    rows = parse_table(run_script("benchmarks/measure_design.py", cones, "--epochs", 1))
    scores = {row["Change"]: float(row["n=200, 5 dB"]) for row in rows}
    assert len(scores) == 7
    assert all(0 < score < 2000 for score in scores.values())
    assert scores["None"] != scores["The paper's networks, for n=200 alone"]
    assert scores["None"] != scores["No mixing between regions"]
    assert rows[-1]["n=1,024, 5 dB, rotated"] == ""  # That model supports only n=200.
