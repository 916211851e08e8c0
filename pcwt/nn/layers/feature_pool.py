"""The receiver's pool of orthogonal features."""

import torch
from torch import Tensor, nn


class FeaturePool(nn.Module):
    """n learned vectors of dimension `width`. The codeword holds their weights."""

    def __init__(self, n: int, width: int) -> None:
        super().__init__()
        if width < n:
            raise ValueError(f"{n} vectors of width {width} cannot be orthogonal")
        self.vectors = nn.Parameter(torch.randn(n, width) / width**0.5)

    def forward(self, weights: Tensor) -> Tensor:
        """Eq. 11: weights (B, k) over the first k vectors give a feature (B, width)."""
        return weights @ self.vectors[: weights.shape[1]]

    def project(self, feature: Tensor, k: int) -> Tensor:
        """The inner products (B, k) of `feature` (B, width) with the first k vectors."""
        return feature @ self.vectors[:k].T

    @torch.no_grad()
    def orthogonalize(self) -> None:
        """One Newton-Schulz step towards the nearest orthonormal set of vectors."""
        error = self.compute_gram_matrix()
        error.diagonal().sub_(1)
        self.vectors.sub_(error @ self.vectors, alpha=0.5)

    def compute_gram_matrix(self) -> Tensor:
        return self.vectors @ self.vectors.T

    def compute_orthogonality_error(self) -> Tensor:
        """Eq. 14: the Frobenius distance of the Gram matrix from the identity."""
        identity = torch.eye(len(self.vectors), device=self.vectors.device)
        return torch.linalg.matrix_norm(self.compute_gram_matrix() - identity)
