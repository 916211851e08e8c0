"""The model interface: a transmitter and a receiver that share only symbols."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from pcwt.geometry.sampling import INPUT_POINT_COUNT
from pcwt.nn.models.config_types import CodewordLength
from pcwt.nn.models.tensor_names import rename_stored_tensors
from pcwt.nn.ops.chamfer import chamfer


class TransmitterNet(nn.Module, ABC):
    @abstractmethod
    def forward(self, points: Tensor, n: int | Tensor) -> Tensor:
        """Map normalized points (B, N, 3) to unit-power codewords (B, n).

        With an n for each cloud (B,), they are padded with zeros to `n_max`.
        """


class ReceiverNet(nn.Module, ABC):
    @abstractmethod
    def forward(
        self,
        values: Tensor,
        variance: Tensor,
        n: int | Tensor,
        point_count: int = INPUT_POINT_COUNT,
    ) -> Tensor:
        """Map received `values` (B, n) and each symbol's noise `variance` (B, n / 2) to points.

        The result is (B, P, 3), with P >= `point_count` if the architecture supports that many.
        """

    def losses(
        self,
        values: Tensor,
        variance: Tensor,
        n: int | Tensor,
        target: Tensor,
        loss_warmup: Tensor | float = 1.0,
    ) -> tuple[Tensor, Tensor | float]:
        """Return each cloud's Chamfer distance (B,) from `target`, and an auxiliary loss.

        `loss_warmup` rises from 0 to 1 early in training. A model may use it to phase in loss
        terms, on a schedule of its own.
        """
        return chamfer(self(values, variance, n), target), 0.0

    def compute_log_likelihood(self, values: Tensor, variance: Tensor, n: int | Tensor) -> Tensor:
        """The log-likelihood (B,) of `values` at `variance`; constant without a codeword prior."""
        return values.new_zeros(len(values))


@dataclass(frozen=True)
class Architecture(ABC):
    """The configuration of a transmitter and a receiver for every even n in [n_min, n_max]."""

    supports_variable_n: ClassVar[bool] = False

    n_min: CodewordLength
    n_max: CodewordLength

    def __post_init__(self) -> None:
        if not 2 <= self.n_min <= self.n_max or self.n_min % 2 or self.n_max % 2:
            raise ValueError(
                "n_min and n_max must be even, with 2 <= n_min <= n_max; "
                f"got {self.n_min} and {self.n_max}"
            )
        if self.n_min < self.n_max and not self.supports_variable_n:
            raise ValueError(
                "this model kind supports one n, so n_min and n_max must be equal; "
                f"got {self.n_min} and {self.n_max}"
            )

    @abstractmethod
    def build_networks(self) -> tuple[TransmitterNet, ReceiverNet]: ...


class System(nn.Module):
    """A transmitter and a receiver, as one module for training and serialization."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.transmitter, self.receiver = architecture.build_networks()
        self.register_load_state_dict_pre_hook(rename_stored_tensors)
