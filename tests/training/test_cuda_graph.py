"""A training step meets a CUDA graph's constraints, and replays with the same results."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pcwt.nn.models.base import System
from pcwt.training.cloud_data import CloudData
from pcwt.training.recipe import load_recipes
from pcwt.training.trainer import Trainer

RECIPES = ["default-small-n", "default-large-n", "paper-small", "sept-small"]


def create_trainer(name, clouds, use_compile=False):
    (recipe,) = load_recipes(name)
    torch.manual_seed(0)
    settings = replace(
        recipe.training, batch=4, augment=replace(recipe.training.augment, generated=0)
    )
    return Trainer(
        System(recipe.model), settings, CloudData(clouds, settings), use_compile=use_compile
    )


class RejectCpuTensors(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tensors = [x for x in tree_leaves([args, result]) if isinstance(x, torch.Tensor)]
        assert not any(tensor.is_cpu for tensor in tensors), operation
        return result


@pytest.mark.parametrize("name", RECIPES)
def test_a_step_neither_reads_values_nor_uses_the_host(name, chair, monkeypatch):
    """Meta tensors have shapes and no values, so whatever would synchronize with a GPU raises."""

    def create_indices(like, *shape):
        return like.new_zeros(len(like), *shape, dtype=torch.int64)

    kernels = {
        "find_nearest_neighbors": lambda queries, targets, k=1: create_indices(
            queries, queries.shape[1], k
        ),
        "sample_farthest_points": create_indices,
        "splat_points": lambda points, cells: points.new_zeros(len(points), cells.numel()),
    }
    for module in (
        "ops.chamfer",
        "models.paper.point_bert",
        "models.sept.model",
        "models.projection.voxel_encoder",
    ):
        for kernel, stub in kernels.items():
            monkeypatch.setattr(f"pcwt.nn.{module}.{kernel}", stub, raising=False)
    monkeypatch.setattr("pcwt.training.trainer.autocast_bfloat16", nullcontext)
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *device: False)
    monkeypatch.setattr(torch, "autocast", lambda *device, **settings: nullcontext())
    trainer = create_trainer(name, torch.from_numpy(chair).repeat(4, 1, 1))
    inputs = [tensor.to("meta") for tensor in (torch.tensor(0.5), *trainer.batches[0])]
    trainer.system.to("meta")
    with RejectCpuTensors():
        trainer._compute_gradients(*inputs)
    assert all(weight.grad is not None for weight in trainer.system.parameters())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("name", "use_compile"), [*((name, False) for name in RECIPES), ("default-large-n", True)]
)
def test_replayed_steps_learn_as_eager_ones_do(name, use_compile, chair):
    clouds = (torch.from_numpy(chair) * torch.rand(16, 1, 3)).cuda()
    replayed, eager = create_trainer(name, clouds, use_compile), create_trainer(name, clouds)
    eager._backward = eager._compute_gradients
    curves = [[trainer.step(step, 0.9) for step in range(30)] for trainer in (replayed, eager)]
    assert curves[0][:3] == pytest.approx(curves[1][:3], rel=0.05)
    assert sum(curves[0][-10:]) == pytest.approx(sum(curves[1][-10:]), rel=0.25)
