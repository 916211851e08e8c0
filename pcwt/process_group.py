"""The processes that torchrun starts for one command. Without torchrun there is one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from pcwt.errors import PcwtError
from pcwt.nn.ops.precision import select_device

Value = TypeVar("Value")


@dataclass(frozen=True)
class ProcessGroup:
    """This process, with its `device`, and its `rank` among `world_size` processes."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Whether this is the one process that writes results and shows progress."""
        return self.rank == 0

    def all_gather(self, value: Value) -> list[Value]:
        """Every process's value, by rank. It blocks until all processes have called it."""
        if self.world_size == 1:
            return [value]
        values: list[Any] = [None] * self.world_size
        self._run_collective(distributed.all_gather_object, values, value)
        return values

    def all_reduce_mean(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, with one all_reduce."""
        if self.world_size == 1:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        self._run_collective(distributed.all_reduce, flat)
        flat /= self.world_size
        for tensor, mean in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(mean.view_as(tensor))

    def _run_collective(self, collective: Callable[..., object], *arguments: object) -> None:
        try:
            collective(*arguments)
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            raise PcwtError(
                f"{collective.__name__} failed on rank {self.rank} "
                f"(world_size={self.world_size}): {cause}"
            ) from error


@contextmanager
def init_process_group(device: str | None = None) -> Iterator[ProcessGroup]:
    """Join torchrun's process group, over gloo on CPUs or NCCL with one GPU for each process."""
    local_device = select_device(device)
    world_size = int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1
    if world_size == 1:
        yield ProcessGroup(local_device)
        return
    if local_device.type == "cuda":
        local_device = select_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(local_device)
    # Optimizers import this. Imported later, its default arguments would keep the group alive, and
    # a thread of the group that is still busy as Python exits aborts the process.
    import_module("torch.distributed.nn")
    distributed.init_process_group("nccl" if local_device.type == "cuda" else "gloo")
    yield ProcessGroup(local_device, distributed.get_rank(), world_size)
    # Not after an error: NCCL would wait here for the others, which torchrun stops once this exits.
    distributed.destroy_process_group()
