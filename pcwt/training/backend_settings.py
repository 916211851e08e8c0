"""Process-wide settings of the allocator and of CUDA that make training faster."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # Parameters of glibc's mallopt.


def retain_freed_memory() -> None:
    """Stop glibc from unmapping each step's activations. Remapping takes 20% of a step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)


@contextmanager
def enable_fast_cuda_kernels() -> Iterator[None]:
    """Use TF32 for float32 matrix products, and let cuDNN benchmark its convolutions."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    previous = matmul.allow_tf32, cudnn.benchmark
    matmul.allow_tf32 = cudnn.benchmark = True
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.benchmark = previous
