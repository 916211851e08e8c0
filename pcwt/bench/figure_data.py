"""The data that the figures show besides scores, which is saved with the results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pcwt.bench.learned import LearnedMethod
from pcwt.bench.method import OperatingPoint
from pcwt.bench.samples import Reconstruction, Sample, ScanSample, get_points
from pcwt.bench.sweep import Trial
from pcwt.geometry.sampling import INPUT_POINT_COUNT
from pcwt.model_store import load_fallback_cloud
from pcwt.nn.models.paper.model import PaperReceiver
from pcwt.reporting.results import FigureArrays

GALLERY_SHAPE_COUNT = 5
_SCAN_POINT_COUNT = 30_000
_GRAM_METHODS = ("paper-small", "no-orthogonality")
_FOLDING_METHOD = "paper-small"


def collect_figure_data(
    trials: Sequence[Trial], samples: Sequence[Sample]
) -> tuple[dict[str, Any], FigureArrays]:
    """The descriptions of the figure data and the arrays that they name, at the middle SNR."""
    snrs_db = sorted({trial.operating_point.channel.snr_db for trial in trials})
    middle_trials = [
        t for t in trials if t.operating_point.channel.snr_db == snrs_db[len(snrs_db) // 2]
    ]
    figure_data: dict[str, Any] = {"gallery": [], "gram": [], "folding": [], "orthogonality": []}
    is_scan = isinstance(samples[0], ScanSample)
    point_count = _SCAN_POINT_COUNT if is_scan else INPUT_POINT_COUNT
    arrays = {"inputs": np.stack([_resize_cloud(sample.points, point_count) for sample in samples])}

    def add_array(kind: str, trial: Trial, array: np.ndarray, **metadata: Any) -> None:
        name = f"{kind}_{len(figure_data[kind])}"
        arrays[name] = array
        operating_point = {
            "n": trial.operating_point.n,
            "snr_db": trial.operating_point.channel.snr_db,
        }
        figure_data[kind].append(
            {"method": trial.method.name, **operating_point, "array": name, **metadata}
        )

    for trial in middle_trials:
        method = trial.method
        (clouds,) = method.transmit_samples(samples, [trial.operating_point])
        outputs = np.stack([_resize_cloud(cloud, point_count) for cloud in clouds])
        add_array("gallery", trial, outputs.astype(np.float16))
        if is_scan or not isinstance(method, LearnedMethod):
            continue
        network = method.receiver.get_system(trial.operating_point.n).receiver
        if not isinstance(network, PaperReceiver):
            continue
        error = network.pool.compute_orthogonality_error().item()
        if method.name in _GRAM_METHODS:
            add_array(
                "gram", trial, network.pool.compute_gram_matrix().numpy(force=True), error=error
            )
        if method.name == _FOLDING_METHOD and network.folding is not None:
            add_array(
                "folding",
                trial,
                _capture_patches(method, network.folding, samples[0], trial.operating_point),
            )
        training = method.model.get_weight_file(trial.operating_point.n).header.get("training", {})
        min_snr_db, max_snr_db = training.get("channel", {}).get("snr_db", (0, 1))
        if min_snr_db == max_snr_db:
            point = {"training_snr_db": min_snr_db, "beta": training["beta"], "error": error}
            figure_data["orthogonality"].append(
                {"method": method.name, "n": trial.operating_point.n} | point
            )
    return figure_data, arrays


def _resize_cloud(cloud: Reconstruction | None, point_count: int) -> np.ndarray:
    """Exactly `point_count` points, by repetition or random selection."""
    points = load_fallback_cloud() if cloud is None else get_points(cloud)
    if len(points) > point_count:
        points = np.random.default_rng(0).choice(points, point_count, replace=False)
    return np.resize(points.astype(np.float32), (point_count, 3))


def _capture_patches(
    method: LearnedMethod, folding: torch.nn.Module, sample: Sample, operating_point: OperatingPoint
) -> np.ndarray:
    """Each patch's center followed by its folded grid, (centers, 1 + grid, 3), as decoded."""
    captured = []

    def capture_output(
        _: torch.nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor
    ) -> None:
        captured.append(torch.cat([inputs[0].unsqueeze(2), output], dim=2)[0].numpy(force=True))

    with folding.register_forward_hook(capture_output):
        list(method.transmit_samples([sample], [operating_point]))
    return captured[0]
