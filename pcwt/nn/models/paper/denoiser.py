"""The paper's channel decoder."""

from torch import Tensor, nn

from pcwt.nn.layers.mlp import build_mlp


class Denoiser(nn.Module):
    """Eq. 10: subtract a two-layer MLP's noise estimate from (B, n), `iteration_count` times."""

    def __init__(self, n: int, hidden_width: int, iteration_count: int) -> None:
        super().__init__()
        self.iteration_count = iteration_count
        self.noise_estimator = build_mlp(n, hidden_width, n)

    def forward(self, values: Tensor) -> Tensor:
        for _ in range(self.iteration_count):
            values = values - self.noise_estimator(values)
        return values
