import re


def test_fine_tuning_through_an_own_channel_helps_unseen_shapes(run_script, cones, cli):
    output = run_script(
        "examples/own_channel.py", *sorted(cones.iterdir()), "--steps", 20, "-o", "tuned"
    )
    before, after = map(float, re.findall(r"\d\S+", output))
    assert after < 0.8 * before
    assert cli(["encode", str(cones / "0.ply"), "--model", "tuned", "-o", "tx.npy"]).exit_code == 0
