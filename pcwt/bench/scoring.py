"""The metrics of a run, and their values for one reconstruction."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pcwt.bench.samples import Reconstruction, Sample, ScanSample, get_points
from pcwt.errors import PcwtError
from pcwt.model_store import load_fallback_cloud
from pcwt.nn.models.classifier.model import CLASSIFIER_PATH, ShapeClassifier
from pcwt.reporting.results import COLOR_METRICS, METRICS

_load_classifier = cache(ShapeClassifier.load)


@dataclass(frozen=True)
class Scorer:
    """Computes `METRICS`, and optionally the color PSNRs and classification accuracy."""

    with_color: bool = False
    with_accuracy: bool = False

    @property
    def extra_metrics(self) -> tuple[str, ...]:
        color_metrics = COLOR_METRICS if self.with_color else ()
        return (*color_metrics, "accuracy") if self.with_accuracy else color_metrics

    @property
    def metrics(self) -> tuple[str, ...]:
        return (*METRICS, *self.extra_metrics)

    def get_settings(self) -> dict[str, Any]:
        """What determines the extra metrics, as JSON values. Empty without any."""
        settings: dict[str, Any] = {"color": True} if self.with_color else {}
        if self.with_accuracy:
            settings["classifier_hash"] = hashlib.sha256(CLASSIFIER_PATH.read_bytes()).hexdigest()
        return settings

    def check_labels(self, labels: Iterable[str]) -> None:
        """Reject class labels that the classifier cannot predict."""
        if self.with_accuracy and (unknown := set(labels) - set(_load_classifier().class_names)):
            found = f"the class {min(unknown)!r}" if min(unknown) else "shapes without a class"
            raise PcwtError(
                f"`accuracy` requires ModelNet40's classes, such as chair/test/; found {found}"
            )

    def score_cloud(self, sample: Sample, cloud: Reconstruction | None) -> np.ndarray:
        """The values of `metrics`. Color PSNRs are NaN for a sample without colors."""
        output = load_fallback_cloud() if cloud is None else cloud
        scores = sample.reference.compute_scores(get_points(output))
        values = [scores.cd, scores.d1_db, scores.d2_db, cloud is None]
        if self.with_color:
            if isinstance(sample, ScanSample) and sample.colors is not None:
                values += sample.compute_color_psnr_db(output)
            else:
                values += [np.nan] * len(COLOR_METRICS)
        if self.with_accuracy:
            values.append(_load_classifier().classify_cloud(get_points(output)) == sample.label)
        return np.array(values)
