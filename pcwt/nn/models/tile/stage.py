"""The layers of one iteration between the feature space and the pool's weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcwt.nn.layers.mlp import build_mlp
from pcwt.nn.layers.residual import FilmMlp, standardize_features
from pcwt.nn.models.tile.config import ATTENTION_HEAD_WIDTH, TOKEN_COUNT, TileConfig


class TokenBlock(nn.Module):
    """Self-attention, a learned token-mixing matrix and a conditioned MLP on (B, 64, width)."""

    def __init__(self, width: int, condition_width: int) -> None:
        super().__init__()
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.attention_output = nn.Linear(width, width)
        mixing = 0.3 * torch.randn(TOKEN_COUNT, TOKEN_COUNT) / TOKEN_COUNT**0.5
        self.token_mixing = nn.Parameter(mixing)
        self.modulation = nn.Linear(condition_width, 2 * width)
        self.modulation.weight.data *= 0.1
        self.modulation.bias.data *= 0
        self.mlp = build_mlp(width, 3 * width, width, activation=nn.GELU)

    def forward(self, tokens: Tensor, condition: Tensor) -> Tensor:
        heads = self.query_key_value(standardize_features(tokens))
        heads = heads.unflatten(2, (3, -1, ATTENTION_HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        query, key, value = heads.unbind(0)
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.attention_output(attended.transpose(1, 2).flatten(2))
        scale, shift = self.modulation(condition).unsqueeze(1).chunk(2, dim=2)
        hidden = standardize_features(tokens) * (1 + scale) + shift
        hidden = hidden + torch.bmm(self.token_mixing.expand(len(tokens), -1, -1), hidden)
        return tokens + self.mlp(hidden)


class Stage(nn.Module):
    """Updates tokens (B, 64, token_width) and a global feature (B, global_width).

    A vector of the pool's space is the global feature followed by the tokens' local channels.
    `gates` scale the global input, the local input and the exchange with the codeword.
    """

    is_compile_region = True

    def __init__(self, config: TileConfig, condition_width: int) -> None:
        super().__init__()
        self.global_width = config.global_width
        self.to_local = nn.Linear(config.token_width, config.local_width)
        self.from_local = nn.Linear(config.local_width, config.token_width, bias=False)
        self.from_global = nn.Linear(config.global_width, config.token_width, bias=False)
        self.from_global.weight.data *= 0.3
        self.token_block = TokenBlock(config.token_width, condition_width)
        self.global_block = FilmMlp(config.global_width, 1, condition_width)
        self.gates = nn.Linear(condition_width, 3)
        nn.init.zeros_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)

    def compute_gates(self, condition: Tensor) -> tuple[Tensor, ...]:
        return (1 + self.gates(condition).float()).chunk(3, dim=1)

    def read_local(self, tokens: Tensor) -> Tensor:
        return self.to_local(standardize_features(tokens)).flatten(1)

    def update_tokens(
        self, tokens: Tensor, local: Tensor, feature: Tensor, condition: Tensor
    ) -> Tensor:
        tokens = tokens + self.from_local(local.view(len(tokens), TOKEN_COUNT, -1))
        return self.token_block(tokens + self.from_global(feature).unsqueeze(1), condition)

    def split_pool_vector(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        return vector[:, : self.global_width], vector[:, self.global_width :]
