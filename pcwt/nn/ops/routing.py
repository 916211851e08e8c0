"""Routing each cloud of a batch through one of two networks."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Branch = Callable[..., Tensor]

_ROW_COUNT_MULTIPLE = 8


def route_rows(
    mask: Tensor, if_true: Branch, if_false: Branch, *inputs: Tensor, training: bool = False
) -> Tensor:
    """Return `if_true(*inputs)` for the rows where `mask` (B,) is set, else `if_false(*inputs)`.

    With `training`, each branch's batch is padded. Every weight then has a gradient at every
    step, and there are few distinct batch sizes, each of which compiles a kernel.
    """
    if not mask.is_cpu:  # Selecting rows would synchronize with the GPU.
        result = if_true(*inputs)
        return result.where(mask.view(-1, *[1] * (result.ndim - 1)), if_false(*inputs))
    if not training and mask.all():
        return if_true(*inputs)
    if not training and not mask.any():
        return if_false(*inputs)
    branch_indices, results = [mask.nonzero()[:, 0], (~mask).nonzero()[:, 0]], []
    for branch, indices in zip((if_true, if_false), branch_indices, strict=True):
        padding_count = _ROW_COUNT_MULTIPLE - len(indices) % _ROW_COUNT_MULTIPLE if training else 0
        padded = functional.pad(indices, (0, padding_count))
        result = branch(*(tensor.index_select(0, padded) for tensor in inputs))
        results.append(result[: len(indices)])
    return torch.cat(results).index_select(0, torch.cat(branch_indices).argsort())
