"""The fading types, in a module that the CLI can import without NumPy."""

from typing import Literal

Fading = Literal["none", "rayleigh", "rician"]
DEFAULT_RICIAN_K = 4.0
