import json
from pathlib import Path

import pytest

import pcwt
from pcwt.errors import PcwtError
from pcwt.nn.models.serialization import save_weights
from pcwt.training.jobs import create_jobs


@pytest.fixture
def encode(cli, cones):
    """Encodes with a local model named paper-small present, and returns the sidecar's model."""
    pcwt.save_system("paper-small", pcwt.load_system("no-folding"))

    def run_encode(options):
        cli(f"encode '{cones}/0.ply' --effort fast --up z {options}")
        return json.loads(Path("tx.npy.json").read_text())["model"]["name"]

    return run_encode


@pytest.mark.parametrize(
    "command",
    [
        "encode {cones}/0.ply --model",
        "decode tx.npy --model",
        "simulate {cones}/0.ply --snr 5 --model",
        "bench {cones} --model",
        "train {cones} -o mine --init",
        "info",
    ],
)
def test_an_ambiguous_name_is_rejected_with_both_spellings(cli, encode, cones, command):
    with pytest.raises(PcwtError, match=r"\./paper-small .* shipped:paper-small"):
        cli(f"{command.format(cones=cones)} paper-small")


def test_each_spelling_selects_its_model_and_sidecars_stay_unambiguous(cli, encode):
    assert encode("--model ./paper-small") == str(Path("paper-small").absolute())
    assert encode("--model shipped:paper-small") == "paper-small"
    assert cli("decode tx.npy").exit_code == 0
    Path("paper-small").rename("default")
    assert encode("") == "default"


def test_the_api_rejects_an_ambiguous_string_and_takes_a_path_as_a_file(encode, chair):
    with pytest.raises(PcwtError, match="shipped:paper-small"):
        pcwt.encode(chair, model="paper-small")
    assert pcwt.load_system(Path("./paper-small")).receiver.folding is None


def test_save_system_keeps_the_training_settings_and_replaces_only_with_force(cli):
    system = pcwt.load_system("no-orthogonality")
    pcwt.save_system("mine", system)
    assert (
        create_jobs(init="mine")[0][1].training
        == create_jobs(init="no-orthogonality", n=16)[0][1].training
    )
    with pytest.raises(PcwtError, match="force=True"):
        pcwt.save_system("mine", pcwt.load_system("no-folding"))
    pcwt.save_system("mine", pcwt.load_system("no-folding"), force=True)
    assert pcwt.load_system("mine").receiver.folding is None


def test_a_file_without_training_settings_never_gets_unrelated_ones(cli):
    for name in ("default", "paper-small"):
        save_weights(Path(f"{name}.safetensors"), pcwt.load_system(name), {"training": {}})
    ((_, recipe),) = create_jobs(init="default.safetensors", n=16)
    assert recipe.training == create_jobs(init="default", n=16)[0][1].training
    with pytest.raises(PcwtError, match="records no training settings"):
        create_jobs(init="paper-small.safetensors")
