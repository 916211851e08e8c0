"""Weight files keep the tensor names of format 1, whatever the modules' attributes are called."""

import pytest
import torch
from safetensors.torch import load_file

from pcwt.model_store import MODELS_DIRECTORY, WeightFile
from pcwt.nn.models.base import System
from pcwt.nn.models.serialization import load_weights, save_weights
from pcwt.nn.models.tensor_names import get_stored_name

WEIGHT_PATHS = [
    MODELS_DIRECTORY / f"{name}.safetensors"
    for name in ("default/n8-96", "paper-small/n16", "sept-small/n16")
]


@pytest.mark.parametrize("path", WEIGHT_PATHS, ids=lambda path: path.parent.name)
def test_saving_reproduces_the_stored_names_and_values(path, tmp_path):
    save_weights(tmp_path / "copy.safetensors", load_weights(WeightFile(path)), {})
    actual, expected = load_file(tmp_path / "copy.safetensors"), load_file(path)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("path", WEIGHT_PATHS, ids=lambda path: path.parent.name)
def test_a_state_dict_with_stored_names_loads(path):
    """Training checkpoints from pcwt 0.1.0 contain such a `state_dict`."""
    source = load_weights(WeightFile(path))
    kind = WeightFile(path).header["model"]["kind"]
    stored = {get_stored_name(kind, name): tensor for name, tensor in source.state_dict().items()}
    assert stored.keys() != source.state_dict().keys()
    system = System(source.architecture)
    system.load_state_dict(stored)
    torch.testing.assert_close(system.state_dict(), source.state_dict(), rtol=0, atol=0)
