import re


def test_the_radio_measurement_runs_every_section(run_script):
    printed = run_script("benchmarks/measure_radio.py", "--bursts", 2)
    assert "| 16 | 1 | near the origin | 8 | 520 | 200 |" in printed
    assert "| light | 200 | 10 dB | none | 2 of 2 |" in printed
    assert "| Noise | 2 | 0 | 0 |" in printed
    assert "| 32 of n=200 | 32 | 32 |" in printed


def test_the_damage_measurement_scores_every_row(run_script):
    printed = run_script("benchmarks/measure_damage.py", "--bursts", 1)
    assert len(re.findall(r" dB \| \d+\.\d\d \(0, 0\) \|", printed)) == 9


def test_the_link_measurement_derives_the_air_rate_from_the_burst_length(run_script):
    printed = run_script("benchmarks/measure_link.py", "--objects", 2, "--scenes", 0)
    air_rate = re.search(r"\| chair.ply \| 16 \| 2 \| \S+ \| (\S+) \|", printed)[1]
    assert round(float(air_rate)) == round(5e5 / (520 + 16))
