"""Constrained types for configuration dataclasses. `parse_config_value` enforces them."""

from typing import Annotated

from pydantic import Field

from pcwt.geometry.sampling import INPUT_POINT_COUNT

MAX_LAYER_SIZE = 2**16
MAX_LAYER_COUNT = 2**10

LayerSize = Annotated[int, Field(ge=1, le=MAX_LAYER_SIZE)]
OptionalLayerSize = Annotated[int, Field(ge=0, le=MAX_LAYER_SIZE)]
LayerCount = Annotated[int, Field(ge=0, le=MAX_LAYER_COUNT)]
PointCount = Annotated[int, Field(ge=1, le=INPUT_POINT_COUNT)]
CodewordLength = Annotated[int, Field(ge=2, multiple_of=2)]
UnitInterval = Annotated[float, Field(ge=0, le=1)]
NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]
