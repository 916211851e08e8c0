"""The tensor names in weight files, where they differ from the modules' attribute names.

A weight file's hash identifies its model, so files are never rewritten. To rename a module's
attribute, add a row to `_STORED_FRAGMENTS`.
"""

from typing import Any

from torch import nn

# For each model kind: a fragment of a `state_dict` key, and its replacement in weight file format
# 1. The rows are applied in order.
_STORED_FRAGMENTS = {
    "projection": {
        "transmitter.global_projection.": "transmitter.gather.",
        "receiver.condition_embedding.": "receiver.from_setting.",
        "receiver.wiener_embedding.": "receiver.from_trust.",
        "receiver.mixture_prior.": "receiver.prototypes.",
        "receiver.free_point_decoder.": "receiver.scatter.",
        ".scatter.template_points": ".scatter.rest",
        ".scatter.linear_transform": ".scatter.stretch",
        ".scatter.displacement_field.": ".scatter.drift.",
        ".trunk.film_layers.": ".trunk.modulate.",
        ".trunk.up_projections.": ".trunk.expand.",
        ".trunk.down_projections.": ".trunk.contract.",
        ".token_mixing": ".across",
        ".folding.upsample.": ".folding.split.",
        ".folding.convolution.": ".folding.neighbourhood.",
        ".neighbourhood.output_projection.": ".neighbourhood.widen.",
        ".folding.occupancy_head.": ".folding.share.",
        ".folding.occupancy_prior": ".folding.prior",
        ".folding.allocation_correction.": ".folding.hedge.",
        ".folding.patch_head.": ".folding.patches.",
    },
    "paper": {
        ".point_bert.token_projection.": ".point_bert.bridge.",
        ".channel_encoder.input_norm.": ".channel_encoder.before.",
        ".channel_encoder.output_norm.": ".channel_encoder.after.",
        ".denoiser.noise_estimator.": ".denoiser.noise.",
        "receiver.center_predictor.": "receiver.centres.",
        ".folding.from_center.": ".folding.from_centre.",
        ".folding.output_mlp.": ".folding.rest.",
    },
    "sept": {
        "transmitter.output_norm.": "transmitter.standardise.",
        "receiver.seed_projection.": "receiver.expand.",
        "receiver.coarse_head.": "receiver.rough.",
        "receiver.refinement_head.": "receiver.refined.",
        ".input_projection.": ".before.",
        ".output_projection.": ".after.",
        ".attention_mlp.": ".weigh.",
    },
}


def get_stored_name(kind: str, name: str) -> str:
    """Return the name under which a weight file of `kind` stores the `state_dict` key `name`."""
    for fragment, stored_fragment in _STORED_FRAGMENTS.get(kind, {}).items():
        name = name.replace(fragment, stored_fragment)
    return name


def rename_stored_tensors(
    module: nn.Module, state_dict: dict[str, Any], prefix: str, *_: object
) -> None:
    """A `load_state_dict` pre-hook that changes stored names to `module`'s keys, in place."""
    for name in module.state_dict():
        for kind in _STORED_FRAGMENTS:
            stored_name = prefix + get_stored_name(kind, name)
            if stored_name in state_dict and prefix + name not in state_dict:
                state_dict[prefix + name] = state_dict.pop(stored_name)
