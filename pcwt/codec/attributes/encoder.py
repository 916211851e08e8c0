"""From a scan's color or intensity to side information and analog symbols."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcwt.codec.attributes.allocation import compute_weights, list_terms
from pcwt.codec.attributes.boxes import compute_roots
from pcwt.codec.attributes.color_space import (
    convert_to_channels,
    measure_chroma_axes,
    measure_intensity_range,
)
from pcwt.codec.attributes.costs import CostModel
from pcwt.codec.attributes.fitting import fit_series
from pcwt.codec.attributes.layers import split_layers
from pcwt.codec.attributes.mean_value import MEAN_VALUE_BYTE_COUNT, encode_mean_value
from pcwt.codec.attributes.partition import BOX_BITS_BY_CHANNEL_COUNT, Partition, PartitionSearch
from pcwt.codec.attributes.quantization import quantize_terms
from pcwt.codec.attributes.samples import FIRST_CHANNEL_COLUMN, average_voxels
from pcwt.codec.attributes.side_information import (
    CUTOFF_LEVELS_PER_OCTAVE,
    GAIN_LEVELS_PER_OCTAVE,
    Description,
    Header,
    count_header_bytes,
    encode_description,
)
from pcwt.codec.attributes.spectrum import LEVELS_PER_OCTAVE
from pcwt.errors import PcwtError
from pcwt.geometry.octree import Nodes
from pcwt.symbols import real_to_complex

_SAMPLES_PER_VALUE = 10
_MAX_ROOT_RATE_FRACTION = 0.1  # Tiles are merged until their side information takes less.
_VALUES_PER_BIT_RANGE = (1.0, 16.0)
_RATE_BACKOFF, _MAX_ATTEMPT_COUNT = 0.6, 8
_FILLER_CHIRP_RATE = 2**-0.5
_UNSENT_POWER = 1e-6
_MIN_AMPLITUDE = 1e-3  # Relative to the noise. It gives the symbols power if the values are flat.


def encode_attributes(
    points: np.ndarray,
    values: np.ndarray,
    tiles: Nodes,
    count_analog_symbols: Callable[[int], int],
    snr_db: float,
) -> tuple[bytes, np.ndarray]:
    """The side information, which must arrive without error, and unit-power complex64 symbols.

    `points` (N, 3) lie in the root's [-1, 1]^3, in the Morton order that the ranges of `tiles`
    index. `values` are RGB (N, 3) in [0, 1], or intensity (N, 1) in any range.
    `count_analog_symbols(byte_count)` is the number of symbols that remain beside that much side
    information; exactly that many are returned. The power is allocated for `snr_db`.
    """
    intensity_range = measure_intensity_range(values)
    value_count = 2 * count_analog_symbols(count_header_bytes(intensity_range))
    costs = CostModel(snr_db, _measure_values_per_bit(count_analog_symbols, value_count))
    for attempt in range(_MAX_ATTEMPT_COUNT if value_count > 0 else 0):
        target_count = value_count * _RATE_BACKOFF**attempt
        box_value_count = BOX_BITS_BY_CHANNEL_COUNT[values.shape[1]] * costs.values_per_bit
        max_depth = _limit_depth(tiles, _MAX_ROOT_RATE_FRACTION * target_count / box_value_count)
        root_bounds, first_tiles = compute_roots(tiles.depths, tiles.cells, max_depth)
        last_tiles = np.append(first_tiles[1:], len(tiles)) - 1
        ranges = np.column_stack([tiles.ranges[first_tiles, 0], tiles.ranges[last_tiles, 1]])
        samples = average_voxels(
            points, values, ranges, root_bounds, _SAMPLES_PER_VALUE * value_count
        )
        channels = samples.rows[:, FIRST_CHANNEL_COLUMN:]
        channels[:] = convert_to_channels(channels, intensity_range)
        chroma_axes = measure_chroma_axes(channels)
        chroma_axes.rotate_channels(channels)
        header = Header(intensity_range, chroma_axes, max_depth, 0, costs.allocation)
        search = PartitionSearch(samples, root_bounds, costs, header.bandwidth_offsets)
        partition = search.find_partition(target_count)

        cutoff_level = round(-CUTOFF_LEVELS_PER_OCTAVE * np.log2(partition.cutoff))
        header = replace(header, cutoff_level=cutoff_level)
        description, coefficients = _describe_partition(header, partition)
        body = encode_description(header, root_bounds, description)
        symbol_count = count_analog_symbols(len(header.to_bytes()) + len(body))
        if symbol_count > 0:
            reals = _compute_analog_values(
                header, partition, description, coefficients, symbol_count
            )
            gain = np.mean(2 * reals**2) ** -0.5
            header = replace(header, gain_level=round(GAIN_LEVELS_PER_OCTAVE * np.log2(gain)))
            return header.to_bytes() + body, real_to_complex((gain * reals).astype(np.float32))
    symbol_count = count_analog_symbols(MEAN_VALUE_BYTE_COUNT)
    if symbol_count <= 0:
        raise PcwtError(
            f"{max(count_analog_symbols(0), 0)} symbols cannot hold the attributes; "
            "raise `n` or `attribute_fraction`"
        )
    return encode_mean_value(values), _build_filler(2 * symbol_count).view(np.complex64) * 0.5**0.5


def _build_filler(count: int) -> np.ndarray:
    """Float32 signs without a spectral line, for real values that carry nothing."""
    return np.where(np.arange(count) ** 2 * _FILLER_CHIRP_RATE % 1 < 0.5, 1, -1).astype(np.float32)


def _measure_values_per_bit(count_analog_symbols: Callable[[int], int], value_count: int) -> float:
    byte_count = 64 + max(value_count, 0) // 100
    symbol_count = count_analog_symbols(0) - count_analog_symbols(byte_count)
    return float(np.clip(2 * symbol_count / (8 * byte_count), *_VALUES_PER_BIT_RANGE))


def _limit_depth(tiles: Nodes, max_root_count: float) -> int:
    depth = int(tiles.depths.max())
    while depth and len(compute_roots(tiles.depths, tiles.cells, depth)[1]) > max_root_count:
        depth -= 1
    return depth


def _describe_partition(header: Header, partition: Partition) -> tuple[Description, np.ndarray]:
    """The description with its base layer, and the first fit of the coefficients."""
    boxes, spectra, allocation = partition.boxes, partition.spectra, header.allocation
    terms = list_terms(boxes, spectra, header.bandwidth_offsets)
    weights = compute_weights(boxes, spectra.density_levels)[terms.series // header.channel_count]
    fitted = np.flatnonzero(terms.levels >= 0)
    powers = allocation.compute_powers(np.exp2(terms.levels / LEVELS_PER_OCTAVE))
    penalties = (weights / powers * ~terms.is_constant)[fitted]
    coefficients, zeros = np.zeros(len(weights)), np.zeros(len(fitted))
    coefficients[fitted] = fit_series(
        partition.samples, boxes, terms.select(fitted), zeros, zeros, penalties
    )
    units = header.cutoff / np.sqrt(weights)
    indices = quantize_terms(coefficients, terms, units, allocation, header.channel_count)
    return Description(partition.splits, boxes, spectra, terms, indices), coefficients


def _compute_analog_values(
    header: Header,
    partition: Partition,
    description: Description,
    coefficients: np.ndarray,
    symbol_count: int,
) -> np.ndarray:
    """The real values, relative to the noise: a second fit, of what the base layer leaves."""
    layers = split_layers(header, description, 2 * symbol_count)
    penalties = layers.weights / np.where(layers.is_sent, layers.powers, _UNSENT_POWER)
    initial = np.where(layers.is_sent, coefficients[layers.indices], layers.base)
    fitted = fit_series(
        partition.samples, partition.boxes, layers.terms, layers.base, initial, penalties
    )
    # The fit is what a receiver at the design SNR should get after its own shrinkage.
    residuals = (fitted - layers.base) * (1 + 1 / layers.powers)
    reals = (residuals * np.sqrt(layers.powers) / layers.deviations)[layers.slots]
    return np.where(
        np.abs(reals) < _MIN_AMPLITUDE, _MIN_AMPLITUDE * _build_filler(len(reals)), reals
    )
