"""The receiver, which decodes noisy symbols to points."""

from dataclasses import replace

import numpy as np
import torch

from pcwt import model_store
from pcwt.arguments import require_integer
from pcwt.channels.noise_estimation import CANDIDATE_VARIANCES, estimate_noise_variance
from pcwt.codec.base import BATCH_SIZE, CodecBase, run_in_batches
from pcwt.errors import PcwtError
from pcwt.geometry.sampling import INPUT_POINT_COUNT, MAX_OUTPUT_POINT_COUNT
from pcwt.geometry.shape import Shape
from pcwt.nn.ops.points import gather_points, sample_farthest_points
from pcwt.symbols import (
    SymbolFile,
    check_received_power,
    complex_to_real,
    compute_mean_power,
    snr_db_to_noise_variance,
    validate_noise_variance,
)


def resolve_model_name(frame: SymbolFile) -> str:
    """The name of the model that encoded `frame`, or the default if it is unknown."""
    if frame.model is None:
        return model_store.DEFAULT_MODEL
    return frame.model.name or model_store.find_model_by_hash(frame.model.hash)


def is_noiseless(frame: SymbolFile) -> bool:
    """Whether `frame` is a transmitter's unmodified output."""
    has_no_channel_history = frame.model is not None and frame.noise_variance is None
    return has_no_channel_history and abs(compute_mean_power(frame.symbols) - 1) < 1e-5


def denormalize_points(frame: SymbolFile, points: np.ndarray) -> np.ndarray:
    """Normalized `points` as float64, in the input's units if `frame` has a placement."""
    if not np.isfinite(points).all():
        raise PcwtError("the symbols are too large to decode; scale them to unit signal power")
    return frame.placement.denormalize(points) if frame.placement else points.astype(np.float64)


class Receiver(CodecBase):
    def decode(
        self, frame: SymbolFile, snr_db: float | None = None, point_count: int | None = None
    ) -> Shape:
        """A float64 cloud, in the input's units if `frame` has a placement.

        By default an object has 2,048 points, and a scene about as many as its input.
        """
        variance, n = self.resolve_noise_variance(frame, snr_db), 2 * len(frame.symbols)
        if self.is_tiled(n):
            from pcwt.codec.scene.decoder import SceneDecoder  # It loads Numba.

            point_count = None if point_count is None else _validate_point_count(point_count)
            cloud = SceneDecoder(self, n).decode(frame.symbols, variance, point_count)
        else:
            cloud = Shape(self.reconstruct(frame.symbols[None], variance[None], point_count)[0])
        return replace(cloud, points=denormalize_points(frame, cloud.points))

    def resolve_noise_variance(self, frame: SymbolFile, snr_db: float | None = None) -> np.ndarray:
        """Each symbol's noise variance. Rejects a frame that this model cannot decode.

        The noise is taken from `snr_db`, else from `frame.noise_variance`, else it is estimated.
        """
        weight_file = self.model.get_weight_file(2 * len(frame.symbols))
        if frame.model is not None and not weight_file.hash.startswith(frame.model.hash):
            raise PcwtError(
                f"the symbols were encoded by a model with hash {frame.model.hash[:12]}, but "
                f"{self.model.name} has {weight_file.hash[:12]}; pass that model as `model`"
            )
        variance = self._select_noise_variance(frame, snr_db)
        check_received_power(frame.symbols, variance)
        return variance

    def _select_noise_variance(self, frame: SymbolFile, snr_db: float | None) -> np.ndarray:
        stated_variance = validate_noise_variance(frame.noise_variance, len(frame.symbols))
        if snr_db is None and stated_variance is not None:
            return stated_variance
        is_erased = frame.symbols == 0
        if snr_db is not None:
            if stated_variance is not None:
                is_erased |= np.isinf(stated_variance)
            return np.where(is_erased, np.inf, snr_db_to_noise_variance(snr_db))
        if is_noiseless(frame):
            return np.zeros(len(is_erased))
        log_likelihoods = np.zeros(len(CANDIDATE_VARIANCES))
        if not self.is_tiled(2 * len(frame.symbols)):  # A scene's power alone is precise enough.
            candidates = np.where(is_erased, np.inf, CANDIDATE_VARIANCES[:, None])
            log_likelihoods = self._compute_log_likelihoods(frame.symbols, candidates)
        return np.where(is_erased, np.inf, estimate_noise_variance(frame.symbols, log_likelihoods))

    @torch.no_grad()
    def _compute_log_likelihoods(self, symbols: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The log-likelihood (K,) of `symbols` under each row of `variances` (K, n / 2)."""
        n = 2 * len(symbols)
        candidates = torch.tensor(variances, dtype=torch.float32, device=self.device)
        values = (
            torch.from_numpy(complex_to_real(symbols)).to(self.device).expand(len(candidates), n)
        )
        return (
            self.get_system(n).receiver.compute_log_likelihood(values, candidates, n).cpu().numpy()
        )

    @torch.no_grad()
    def reconstruct(
        self, symbols: np.ndarray, variance: np.ndarray, point_count: int | None = None
    ) -> np.ndarray:
        """Objects' normalized points (B, point_count, 3) from symbols and variances (B, n / 2)."""
        point_count = (
            INPUT_POINT_COUNT if point_count is None else _validate_point_count(point_count)
        )
        n, folded_count = 2 * symbols.shape[1], max(point_count, INPUT_POINT_COUNT)
        network = self.get_system(n).receiver

        def decode_batch(values: torch.Tensor, variances: torch.Tensor) -> torch.Tensor:
            points = network(values, variances, n, folded_count)
            if points.shape[1] < point_count:
                raise PcwtError(
                    f"{self.model.name} cannot decode more than {points.shape[1]} points"
                )
            return _downsample_points(points, point_count).cpu()

        # Receivers that ignore the variance rely on an erased symbol being 0.
        symbols = np.where(np.isinf(variance), 0, symbols)
        values = torch.from_numpy(complex_to_real(symbols)).to(self.device)
        variances = torch.tensor(variance, dtype=torch.float32, device=self.device)
        return run_in_batches(
            decode_batch,
            values,
            variances,
            batch_size=max(BATCH_SIZE * INPUT_POINT_COUNT // folded_count, 1),
        ).numpy()


def _validate_point_count(point_count: int) -> int:
    if not 1 <= (point_count := require_integer(point_count, "points")) <= MAX_OUTPUT_POINT_COUNT:
        raise PcwtError(
            f"the number of points must be from 1 to {MAX_OUTPUT_POINT_COUNT}; got {point_count}"
        )
    return point_count


def _downsample_points(points: torch.Tensor, point_count: int) -> torch.Tensor:
    if point_count == points.shape[1]:
        return points
    if point_count < INPUT_POINT_COUNT:
        return gather_points(points, sample_farthest_points(points, point_count))
    return points[:, torch.arange(point_count) * points.shape[1] // point_count]
