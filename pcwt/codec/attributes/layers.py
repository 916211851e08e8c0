"""The terms in use, as a digital base layer and an analog residual. Both ends compute this."""

from typing import NamedTuple

import numpy as np

from pcwt.codec.attributes.allocation import Terms, assign_slots, compute_weights
from pcwt.codec.attributes.quantization import dequantize_terms
from pcwt.codec.attributes.side_information import Description, Header


class Layers(NamedTuple):
    """Arrays with one row for each of `terms`, except `slots`."""

    terms: Terms
    indices: np.ndarray
    """Of `terms` among the description's."""
    weights: np.ndarray
    """The modelled fraction of the points in each term's box."""
    base: np.ndarray
    is_sent: np.ndarray
    deviations: np.ndarray
    """The modelled standard deviation of the residual."""
    powers: np.ndarray
    """Of the residual's real value, relative to the noise at the design SNR."""
    slots: np.ndarray
    """The row that each real value carries."""


def split_layers(header: Header, description: Description, slot_count: int) -> Layers:
    terms, allocation, channel_count = description.terms, header.allocation, header.channel_count
    box_weights = compute_weights(description.boxes, description.spectra.density_levels)
    weights = box_weights[terms.series // channel_count]
    units = header.cutoff / np.sqrt(weights)
    base = dequantize_terms(description.indices, terms, units, allocation, channel_count)
    sent, slots = assign_slots(terms.levels, slot_count)
    is_sent = np.zeros(len(base), bool)
    is_sent[sent] = True
    indices = np.flatnonzero(is_sent | terms.is_constant | (description.indices != 0))
    deviations = allocation.compute_deviations(terms.levels[indices])
    return Layers(
        terms.select(indices),
        indices,
        weights[indices],
        base[indices],
        is_sent[indices],
        deviations * units[indices],
        allocation.compute_powers(deviations),
        np.flatnonzero(is_sent[indices])[slots],
    )
