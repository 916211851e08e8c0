import copy

import pytest
import torch
from torch.testing import assert_close

from pcwt.training.soap import Soap


@pytest.fixture(autouse=True)
def _use_float32(monkeypatch):
    monkeypatch.setattr("pcwt.training.soap.has_fast_bfloat16", lambda device: False)


def apply_gradients(optimizer, gradients):
    (parameter,) = optimizer.param_groups[0]["params"]
    for gradient in gradients:
        parameter.grad = gradient.clone()
        optimizer.step()
    return parameter.detach()


def create_soap(initial, **settings):
    return Soap([{"params": [initial.clone().requires_grad_()], "lr": 0.01, **settings}])


def test_a_vector_is_updated_as_by_adamw():
    initial, gradients = torch.randn(7), torch.randn(30, 7)
    adamw = torch.optim.AdamW([initial.clone().requires_grad_()], 0.01, (0.9, 0.99), 1e-12, 0.1)
    actual = apply_gradients(create_soap(initial, weight_decay=0.1), gradients)
    assert_close(actual, apply_gradients(adamw, gradients))


def test_a_constant_gradient_gives_its_polar_factor_as_the_update():
    """In its singular bases the gradient is diagonal, and Adam replaces each value by its sign."""
    left, right = torch.linalg.qr(torch.randn(2, 4, 4)).Q
    gradient = left @ torch.tensor([8.0, 4, 2, 1]).diag() @ right.T
    optimizer = create_soap(torch.zeros(4, 4))
    before = apply_gradients(optimizer, [gradient] * 600).clone()
    update = (before - apply_gradients(optimizer, [gradient])) / 0.01
    (state,) = optimizer.state.values()
    assert_close((left.T @ state["basis0"]).abs(), torch.eye(4), atol=1e-3, rtol=0)
    assert_close((right.T @ state["basis1"]).abs(), torch.eye(4), atol=1e-3, rtol=0)
    assert_close((left.T @ update @ right).diag(), torch.ones(4), atol=0.02, rtol=0)


def test_a_restored_state_gives_the_same_updates():
    gradients = torch.randn(50, 6, 5)
    original = create_soap(torch.randn(6, 5))
    restored = create_soap(apply_gradients(original, gradients[:10]))
    restored.load_state_dict(copy.deepcopy(original.state_dict()))
    expected = apply_gradients(original, gradients[10:])
    assert torch.equal(apply_gradients(restored, gradients[10:]), expected)


def test_an_ill_conditioned_least_squares_problem_converges_faster_than_with_adam():
    rotation = torch.linalg.qr(torch.randn(16, 16)).Q
    inputs = torch.randn(256, 16) * torch.logspace(0, -2, 16) @ rotation
    expected = inputs @ torch.randn(16, 16)

    def compute_relative_error(optimizer_class):
        weight = torch.zeros(16, 16, requires_grad=True)
        optimizer = optimizer_class([{"params": [weight]}])
        for step in range(150):
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 150)
            optimizer.zero_grad()
            (loss := (inputs @ weight - expected).square().mean()).backward()
            optimizer.step()
        return loss.item() / expected.square().mean().item()

    error = compute_relative_error(Soap)
    assert error < 1e-3
    assert error < 0.5 * compute_relative_error(torch.optim.Adam)
