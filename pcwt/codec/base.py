"""The base class of the transmitter and the receiver: a model on a device."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor

from pcwt import model_store
from pcwt.nn.models.base import System
from pcwt.nn.models.serialization import load_weights
from pcwt.nn.ops.precision import select_device
from pcwt.symbols import ModelId, check_n

if TYPE_CHECKING:
    from pcwt.codec.scene.framing import SceneFraming
    from pcwt.codec.scene.tile_network import TileNetwork

BATCH_SIZE = 32
# With fewer rows, BLAS uses other kernels, whose rounding can move a point to another cell.
_MIN_BATCH_SIZE = 4


class CodecBase:
    """`model` is a pretrained name or a path. Each instance loads its weight files on demand."""

    def __init__(
        self, model: str | Path = model_store.DEFAULT_MODEL, device: str | None = None
    ) -> None:
        self.model = model_store.open_model(str(model))
        self.device = select_device(device)
        self._systems: dict[Path, System] = {}

    @classmethod
    def share_networks(cls, other: "CodecBase") -> Self:
        """An instance that uses the model, the device and the loaded networks of `other`."""
        codec = cls.__new__(cls)
        codec.model, codec.device, codec._systems = other.model, other.device, other._systems
        return codec

    def get_system(self, n: int) -> System:
        """The networks that support `n`."""
        check_n(n)
        weight_file = self.model.get_weight_file(n)
        if weight_file.path not in self._systems:
            self._systems[weight_file.path] = (
                load_weights(weight_file).requires_grad_(False).to(self.device)
            )
        return self._systems[weight_file.path]

    def is_tiled(self, n: int) -> bool:
        """Whether a cloud is sent at `n` as a scene of tiles."""
        return self.model.get_weight_file(n).is_tile_model

    def get_model_id(self, n: int) -> ModelId:
        return ModelId(self.model.name, self.model.get_weight_file(n).hash)

    def get_tile_network(self, n: int) -> "TileNetwork":
        # The scene codec loads Numba, which decoding an object does not need.
        from pcwt.codec.scene.tile_network import TileNetwork

        return TileNetwork(self.get_system(n), self.device)

    def get_scene_framing(self, n: int) -> "SceneFraming":
        from pcwt.codec.scene.framing import SceneFraming

        return SceneFraming(n // 2, self.model.get_weight_file(n).hash)


def run_in_batches(
    network: Callable[..., Tensor], *inputs: Tensor, batch_size: int = BATCH_SIZE
) -> Tensor:
    """The network's outputs, computed `batch_size` rows at a time."""
    outputs = []
    for batch in zip(*(tensor.split(batch_size) for tensor in inputs), strict=True):
        row_count = len(batch[0])
        padded_indices = torch.arange(max(row_count, min(batch_size, _MIN_BATCH_SIZE))) % row_count
        outputs.append(network(*(tensor[padded_indices] for tensor in batch))[:row_count])
    return torch.cat(outputs)
