"""Device selection and mixed precision."""

import torch

from pcwt.errors import PcwtError


def select_device(name: str | None = None) -> torch.device:
    """Return the device `name`; by default, CUDA if it is available and the CPU otherwise."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError):
        raise PcwtError(f'there is no device {name!r} here; try `device="cpu"`') from None


def has_fast_bfloat16(device: torch.device) -> bool:
    """Without hardware support, bfloat16 is a hundred times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast_bfloat16(device: torch.device) -> torch.autocast:
    """Run matrix products in bfloat16 where that is faster."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))
