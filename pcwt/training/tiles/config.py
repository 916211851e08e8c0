"""The `training.tiles` table of a recipe."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from pcwt.nn.models.config_types import NonNegativeFloat


@dataclass(frozen=True)
class TileSampling:
    """`scans`, `objects` and `rooms` are the relative frequencies of the three kinds of scene.

    The tile buffer holds `tiles_per_scene` tiles from each of `scenes` scenes. It is regenerated
    after `reuse` times its size has been sampled from it, which is one epoch.
    """

    scans: NonNegativeFloat = 0.55
    objects: NonNegativeFloat = 0.33
    rooms: NonNegativeFloat = 0.12
    scenes: Annotated[int, Field(ge=1, le=4096)] = 256
    tiles_per_scene: Annotated[int, Field(ge=1, le=1024)] = 256
    reuse: Annotated[int, Field(ge=1)] = 12

    @property
    def samples_per_buffer(self) -> int:
        return self.scenes * self.tiles_per_scene * self.reuse
