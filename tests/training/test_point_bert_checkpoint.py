"""A checkpoint in Point-BERT's layout, against a reference implementation of its forward pass."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from pcwt.errors import PcwtError
from pcwt.nn.models.paper.point_bert import group_patches
from pcwt.training.jobs import create_jobs


@pytest.fixture(scope="module")
def reference_state():
    torch.manual_seed(0)
    state = {"cls_token": torch.randn(1, 1, 384), "cls_pos": torch.randn(1, 1, 384)}

    def add_layer(name, outputs, *inputs, bias=True):
        fan_in = inputs[0] if inputs else 1
        state[f"{name}.weight"] = torch.randn(outputs, *inputs) / fan_in**0.5
        if bias:
            state[f"{name}.bias"] = 0.1 * torch.randn(outputs)

    for stage, inputs, hidden in [("first", 3, 128), ("second", 512, 512)]:
        name = f"encoder.{stage}_conv"
        add_layer(f"{name}.0", hidden, inputs, 1)
        add_layer(f"{name}.1", hidden)
        add_layer(f"{name}.3", 256, hidden, 1)
        state[f"{name}.1.running_mean"] = 0.1 * torch.randn(hidden)
        state[f"{name}.1.running_var"] = torch.rand(hidden) + 0.5
        state[f"{name}.1.num_batches_tracked"] = torch.tensor(7)
    add_layer("reduce_dim", 384, 256)
    add_layer("pos_embed.0", 128, 3)
    add_layer("pos_embed.2", 384, 128)
    for name in (f"blocks.blocks.{i}" for i in range(12)):
        add_layer(f"{name}.norm1", 384)
        add_layer(f"{name}.attn.qkv", 1152, 384, bias=False)
        add_layer(f"{name}.attn.proj", 384, 384)
        add_layer(f"{name}.norm2", 384)
        add_layer(f"{name}.mlp.fc1", 1536, 384)
        add_layer(f"{name}.mlp.fc2", 384, 1536)
    add_layer("norm", 384)
    return state


def run_reference_forward(state, points):
    def get_parameters(name):
        return state[f"{name}.weight"], state.get(f"{name}.bias")

    def stage(name, x):
        statistics = state[f"{name}.1.running_mean"], state[f"{name}.1.running_var"]
        x = functional.conv1d(x, *get_parameters(f"{name}.0"))
        x = functional.batch_norm(x, *statistics, *get_parameters(f"{name}.1"))
        return functional.conv1d(x.relu(), *get_parameters(f"{name}.3"))

    def linear(name, x):
        return functional.linear(x, *get_parameters(name))

    def norm(name, x):
        return functional.layer_norm(x, [384], *get_parameters(name))

    (centers,), (patches,) = group_patches(points, 64, 32)
    local = stage("encoder.first_conv", patches.mT)
    joined = torch.cat([local.amax(2, keepdim=True).expand_as(local), local], dim=1)
    tokens = linear("reduce_dim", stage("encoder.second_conv", joined).amax(2))
    position = linear("pos_embed.2", functional.gelu(linear("pos_embed.0", centers)))
    x = torch.cat([state["cls_token"][0], tokens])
    for name in (f"blocks.blocks.{i}" for i in range(12)):
        x = x + torch.cat([state["cls_pos"][0], position])
        heads = linear(f"{name}.attn.qkv", norm(f"{name}.norm1", x)).split(64, dim=1)
        mixed = [(heads[h] @ heads[6 + h].T / 8).softmax(1) @ heads[12 + h] for h in range(6)]
        x = x + linear(f"{name}.attn.proj", torch.cat(mixed, dim=1))
        hidden = functional.gelu(linear(f"{name}.mlp.fc1", norm(f"{name}.norm2", x)))
        x = x + linear(f"{name}.mlp.fc2", hidden)
    return norm("norm", x)


@pytest.mark.parametrize("prefix", ["module.transformer_q.", "base_model.", ""])
def test_the_encoder_computes_what_point_bert_does(reference_state, prefix, chair, tmp_path):
    entries = {prefix + name: tensor for name, tensor in reference_state.items()}
    entries |= {"transformer_k.cls_token": torch.zeros(1, 1, 384), "queue_ptr": torch.zeros(1)}
    torch.save(
        {"base_model": entries, "epoch": 300, "metrics": {"acc": np.float64(0.9)}},
        tmp_path / "b.pth",
    )
    ((system, _),) = create_jobs("paper", point_bert=tmp_path / "b.pth")
    points = torch.from_numpy(chair)[None]
    tokens = system.eval().transmitter.point_bert(points)[0]
    torch.testing.assert_close(
        tokens, run_reference_forward(reference_state, points), rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("package", [b"numpy.core", b"numpy._core"])
def test_numpy_metrics_of_either_numpy_version_are_accepted(reference_state, package, tmp_path):
    path = tmp_path / "b.pth"
    metrics = {"acc": np.float64(0.9), "loss": np.float32(1), "per_class": np.arange(3)}
    checkpoint = {"metrics": metrics, "base_model": reference_state}
    # The legacy container has no checksum, so the module name can be patched.
    torch.save(checkpoint, path, _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes().replace(b"numpy._core", package))
    ((system, _),) = create_jobs("paper", point_bert=path)
    assert torch.equal(system.transmitter.point_bert.norm.bias, reference_state["norm.bias"])


def test_a_file_that_does_not_match_is_rejected(reference_state, tmp_path):
    path = tmp_path / "b.pth"
    torch.save({"base_model": {k: v for k, v in reference_state.items() if k != "norm.bias"}}, path)
    with pytest.raises(PcwtError, match=r"b\.pth.*no norm\.bias"):
        create_jobs("paper", point_bert=path)
    with pytest.raises(PcwtError, match='recipe="paper"'):
        create_jobs("paper-small", point_bert=path)
    torch.save({"base_model": tmp_path}, path)
    with pytest.raises(PcwtError, match="plain tensors"):
        create_jobs("paper", point_bert=path)
