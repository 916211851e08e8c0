"""Running a function as a CUDA graph, which replaces thousands of kernel launches with one."""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

_WARMUP_CALL_COUNT = 2


class CudaGraphFunction(Generic[T]):
    """Captures `function` at its first call. Later calls overwrite the tensors that it returned.

    The function must keep its tensors' shapes and never synchronize with the GPU.
    """

    def __init__(self, function: Callable[..., T]) -> None:
        self.function, self.graph = function, torch.cuda.CUDAGraph()
        self.inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> T:
        if not self.inputs:
            self.inputs = [tensor.clone() for tensor in inputs]
            with torch.cuda.device_of(inputs[0]):
                self.outputs = self._capture()
        for static_input, tensor in zip(self.inputs, inputs, strict=True):
            static_input.copy_(tensor)
        self.graph.replay()
        return self.outputs

    def _capture(self) -> T:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARMUP_CALL_COUNT):
                self.function(*self.inputs)
        with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
            return self.function(*self.inputs)
