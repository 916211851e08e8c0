"""SOAP (Vyas et al., arXiv 2409.11321): Adam in the eigenbases of each matrix's gradients."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from pcwt.nn.ops.precision import has_fast_bfloat16

_MAX_ROTATED_SIZE = 512  # Rotating a larger dimension costs more time than it saves.
_BETA1, _BETA2, _COVARIANCE_DECAY = 0.9, 0.99, 0.9
_COVARIANCE_INTERVAL = 4
# The steps between basis updates, and the additional updates early in a run. On a GPU, one update
# takes as long as tens of steps.
_CPU_BASIS_SCHEDULE = 40, (4, 8, 16)
_CUDA_BASIS_SCHEDULE = 400, (4, 16, 48, 112, 224)


class Soap(torch.optim.Optimizer):
    """With decoupled weight decay. For vectors it equals AdamW."""

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": 0.0, "step": 0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if parameters := [p for p in group["params"] if p.grad is not None]:
                self._update(parameters, group["step"], group["lr"], group["weight_decay"])
                group["step"] += 1

    def _update(self, parameters: list[Any], step: int, lr: float, weight_decay: float) -> None:
        states = [self.state[parameter] for parameter in parameters]
        gradients = [p.grad.reshape(len(p) if p.ndim else 1, -1) for p in parameters]
        bases = [_update_bases(*pair, step) for pair in zip(states, gradients, strict=True)]
        rotated = list(map(_project, bases, gradients))
        means, squares = ([state[key] for state in states] for key in ("mean", "square"))
        torch._foreach_lerp_(means, rotated, 1 - _BETA1)
        torch._foreach_mul_(squares, _BETA2)
        torch._foreach_addcmul_(squares, rotated, rotated, 1 - _BETA2)
        scaled = torch._foreach_add(squares, 1e-24)
        torch._foreach_rsqrt_(scaled)
        torch._foreach_mul_(scaled, means)
        directions = [
            _project({side: basis.T for side, basis in sides.items()}, matrix).view_as(parameter)
            for sides, matrix, parameter in zip(bases, scaled, parameters, strict=True)
        ]
        bias_correction = (1 - _BETA2 ** (step + 1)) ** 0.5 / (1 - _BETA1 ** (step + 1))
        torch._foreach_mul_(parameters, 1 - lr * weight_decay)
        torch._foreach_sub_(parameters, directions, alpha=lr * bias_correction)


def _update_bases(state: dict[str, Any], gradient: Tensor, step: int) -> dict[int, Tensor]:
    """Update a matrix's covariances and bases when due, and return the basis of each side."""
    if not state:
        state.update(mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
    sides = [
        s for s in (0, 1) if min(gradient.shape) > 1 and gradient.shape[s] <= _MAX_ROTATED_SIZE
    ]
    interval, early_steps = _CUDA_BASIS_SCHEDULE if gradient.is_cuda else _CPU_BASIS_SCHEDULE
    use_bfloat16 = not gradient.is_cuda and has_fast_bfloat16(gradient.device)
    dtype = torch.bfloat16 if use_bfloat16 else gradient.dtype
    for side in sides:
        if step % _COVARIANCE_INTERVAL == 0:
            _update_covariance(state, side, gradient.to(dtype))
        if step % interval == 0 or step in early_steps:
            _update_basis(state, side)
    return {side: state[f"basis{side}"].to(dtype) for side in sides}


def _project(bases: dict[int, Tensor], matrix: Tensor) -> Tensor:
    for side, basis in bases.items():
        matrix = matrix.to(basis.dtype)
        matrix = matrix @ basis if side else basis.T @ matrix
    return matrix.float()


def _update_covariance(state: dict[str, Any], side: int, gradient: Tensor) -> None:
    covariance = (gradient.T @ gradient if side else gradient @ gradient.T).float()
    state.setdefault(f"outer{side}", covariance).lerp_(covariance, 1 - _COVARIANCE_DECAY)


def _update_basis(state: dict[str, Any], side: int) -> None:
    """Apply one power iteration to the basis of `side`, and rotate the moments to match."""
    covariance = state[f"outer{side}"]
    identity = torch.eye(len(covariance), device=covariance.device)
    old_basis = state.get(f"basis{side}", identity)
    iterated = (covariance / covariance.trace().clamp(1e-30) + 1e-7 * identity) @ old_basis
    order = (old_basis * iterated).sum(dim=0).argsort(descending=True)
    new_basis = state[f"basis{side}"] = torch.linalg.qr(iterated[:, order]).Q.contiguous()
    change = old_basis.T @ new_basis
    state["mean"] = _project({side: change}, state["mean"])
    state["square"] = _project({side: change * change}, state["square"])
