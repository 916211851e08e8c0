"""One training step and one validation pass."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcwt.channels.registry import create_channel
from pcwt.errors import PcwtError
from pcwt.nn.layers.feature_pool import FeaturePool
from pcwt.nn.models.base import System
from pcwt.nn.models.registry import is_builtin
from pcwt.nn.ops.chamfer import chamfer
from pcwt.nn.ops.channel import add_noise
from pcwt.nn.ops.channel_model import transmit_codewords
from pcwt.nn.ops.points import is_triton_available
from pcwt.nn.ops.precision import autocast_bfloat16
from pcwt.process_group import ProcessGroup
from pcwt.symbols import snr_db_to_noise_variance
from pcwt.training.batches import Batch, BatchSource
from pcwt.training.cuda_graph import CudaGraphFunction
from pcwt.training.data import TrainingData
from pcwt.training.random_stream import CHANNEL_STREAM, VALIDATION_STREAM, RandomStream
from pcwt.training.recipe import TrainingConfig
from pcwt.training.soap import Soap

_INITIAL_ORTHOGONALIZATION_STEPS = 10
_ORTHOGONALIZATION_INTERVAL = 4
_CONSTRAINED_LR_SCALE = 0.25

_transmit_eagerly = torch.compiler.disable(transmit_codewords)


class Trainer:
    """Trains `system` on `data`, on the data's device.

    The processes of `process_group` split each batch and average their gradients.
    """

    def __init__(
        self,
        system: System,
        config: TrainingConfig,
        data: TrainingData,
        process_group: ProcessGroup | None = None,
        use_compile: bool = False,
    ) -> None:
        self.system, self.config, self.data = system.to(data.device), config, data
        self.process_group = process_group or ProcessGroup(data.device)
        if config.batch < 2 * (world_size := self.process_group.world_size):
            raise PcwtError(
                f"training.batch must be at least 2 for each of {world_size} processes; "
                f"got {config.batch}"
            )
        if use_compile and not is_triton_available(data.device):
            raise PcwtError("`use_compile=True` needs a CUDA device and Triton")
        self.step_count = math.ceil(config.epochs * data.epoch_size / config.batch)
        self.batches = BatchSource(data, system.architecture, config, self.process_group)
        self.pools = [module for module in system.modules() if isinstance(module, FeaturePool)]
        self.optimizer = self._create_optimizer()
        self._micro_batch_size = data.micro_batch_size or config.batch
        # Each transmission overrides the channel's SNR.
        self._channel = create_channel(config.channel.model, 0) if config.channel.model else None
        self._channel_rng = np.random.default_rng(0)
        # A channel model draws its noise on the host, and a plug-in may synchronize with the GPU.
        can_capture = self._channel is None and is_builtin(system.architecture)
        self._forward = self._compile_loss() if use_compile else self._compute_loss
        self._backward: Callable[..., Tensor] = (
            CudaGraphFunction(self._compute_gradients)
            if can_capture and is_triton_available(data.device)
            else self._compute_gradients
        )

    def step(self, step: int, progress: float) -> float:
        """Update the weights from batch `step`, and return its mean Chamfer distance.

        `progress` is the completed fraction of the run.
        """
        config, device = self.config, self.data.device
        if not self.system.training:
            self.system.train()
        keys = config.seed, CHANNEL_STREAM, step, self.process_group.rank
        self._channel_rng = np.random.default_rng(keys)
        distance = self._backward(torch.full((), progress, device=device), *self.batches[step])
        gradients = [p.grad for p in self.system.parameters() if p.grad is not None]
        self.process_group.all_reduce_mean([distance, *gradients])
        for group in self.optimizer.param_groups:
            # "pace" is the learning rate's scale, under its key in checkpoint format 1.
            group["lr"] = config.get_learning_rate(progress) * group.get("pace", 1)
        self.optimizer.step()
        if config.orthogonalise and (
            step < _INITIAL_ORTHOGONALIZATION_STEPS or step % _ORTHOGONALIZATION_INTERVAL == 0
        ):
            with autocast_bfloat16(device):
                for pool in self.pools:
                    pool.orthogonalize()
        return distance.item()

    @torch.no_grad()
    def validate(self, clouds: Tensor, n: int, snr_db: float) -> float:
        """Return the average Chamfer distance, with the same noise at every call."""
        system, stream = self.system.eval(), RandomStream(clouds.device, VALIDATION_STREAM)
        self._channel_rng = np.random.default_rng(VALIDATION_STREAM)
        noise_variance, distances = snr_db_to_noise_variance(snr_db), []
        for batch in clouds.split(self._micro_batch_size):
            # Evaluation mode and a fixed n would recompile every compiled region.
            with autocast_bfloat16(batch.device), torch.compiler.set_stance("force_eager"):
                codewords = system.transmitter(batch, n)
                variance = codewords.new_full((len(batch), n // 2), noise_variance)
                noise = stream.sample_normal(len(batch), n)
                received, variance = self._transmit(codewords, variance, noise)
                distances.append(chamfer(system.receiver(received, variance, n), batch))
        return self.data.average_distances(torch.cat(distances))

    def _transmit(
        self, codewords: Tensor, variance: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the received values (B, n) and their noise variances (B, n / 2)."""
        if self._channel is None:
            return add_noise(codewords, variance, noise), variance
        with torch.autocast(codewords.device.type, enabled=False):
            return _transmit_eagerly(
                self._channel, codewords, self._channel_rng, variance[:, 0].numpy(force=True)
            )

    def _create_optimizer(self) -> torch.optim.Optimizer:
        config = self.config
        constrained = [pool.vectors for pool in self.pools if config.orthogonalise]
        unconstrained = [p for p in self.system.parameters() if p not in set(constrained)]
        matrices = [p for p in unconstrained if p.ndim > 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": config.weight_decay},
            {"params": [p for p in unconstrained if p.ndim <= 1], "weight_decay": 0.0},
            {"params": constrained, "weight_decay": 0.0, "pace": _CONSTRAINED_LR_SCALE},
        ]
        if config.optimiser == "soap":
            return Soap(groups)
        if config.optimiser == "adamw":
            return torch.optim.AdamW(groups, fused=True)
        # Adam's weight decay is an L2 penalty, which by convention includes the vectors.
        groups[1]["weight_decay"] = config.weight_decay
        return torch.optim.Adam(groups, fused=True)

    def _compile_loss(self) -> Callable[[Batch, Tensor], tuple[Tensor, Tensor]]:
        """Compile the modules that set `is_compile_region`, or without any, the whole loss."""
        regions = [m for m in self.system.modules() if getattr(m, "is_compile_region", False)]
        for region in regions:
            region.compile(dynamic=False)
        return self._compute_loss if regions else torch.compile(self._compute_loss, dynamic=False)

    def _compute_gradients(self, progress: Tensor, *tensors: Tensor) -> Tensor:
        """Set the gradients of the batch `tensors`, and return its mean Chamfer distance."""
        batch, mean_distance = Batch(*tensors), torch.zeros_like(progress)
        self.system.zero_grad()
        for micro_batch in batch.split(self._micro_batch_size):
            fraction = len(micro_batch.n) / len(batch.n)
            loss, distance = self._forward(micro_batch, progress)
            (fraction * loss).backward()
            mean_distance += fraction * distance
        return mean_distance

    def _compute_loss(self, batch: Batch, progress: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss (eq. 15) and the mean Chamfer distance."""
        config, system = self.config, self.system
        clouds, n, variance, noise = batch
        loss_warmup = (progress / config.hedge_by).clamp(max=1) if config.hedge_by else 1.0
        with autocast_bfloat16(clouds.device):
            received, variance = self._transmit(system.transmitter(clouds, n), variance, noise)
            distances, auxiliary_loss = system.receiver.losses(
                received, variance, n, clouds, loss_warmup
            )
        # A `loss_power` below 1 stops the clouds with the largest distances from dominating.
        exponent = (progress <= 1 - config.plain_finish) * (config.loss_power - 1)
        loss = ((1 + 1000 * distances.detach()) ** exponent * distances + auxiliary_loss).mean()
        if config.beta:
            errors = [pool.compute_orthogonality_error() for pool in self.pools]
            loss = loss + config.beta * sum(errors)
        return loss, distances.detach().mean()
