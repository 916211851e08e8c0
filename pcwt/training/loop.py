"""The training loop: when to step, validate, write a checkpoint and save the weights."""

import copy
import math
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch

from pcwt.errors import PcwtError
from pcwt.nn.models.serialization import save_weights
from pcwt.process_group import ProcessGroup
from pcwt.training.backend_settings import enable_fast_cuda_kernels, retain_freed_memory
from pcwt.training.checkpoint import (
    TrainingState,
    check_same_run,
    get_checkpoint_path,
    read_checkpoint,
    write_checkpoint,
)
from pcwt.training.data import TrainingData
from pcwt.training.jobs import TrainingJob
from pcwt.training.outputs import get_log_path, is_saved_from_checkpoint, write_log
from pcwt.training.trainer import Trainer

_VALIDATION_COUNT = 20
_MAX_VALIDATION_TIME_FRACTION = 0.1
_CHECKPOINT_INTERVAL_SECONDS = 60


def run_training(
    jobs: Sequence[TrainingJob],
    data_sets: Sequence[TrainingData],
    outputs: Sequence[Path],
    minutes: float | None = None,
    on_progress: Callable[[Path, TrainingState], None] = lambda output, state: None,
    process_group: ProcessGroup | None = None,
    use_compile: bool = False,
    force: bool = False,
) -> list[TrainingState]:
    """Train each job on its data set, from its checkpoint if it has one.

    The weights with the lowest validation CD are saved. With `minutes`, which the jobs divide
    equally, the schedule is fitted to that time and not to the recipe's epochs. Only the main
    process of `process_group` validates and writes.
    """
    retain_freed_memory()
    process_group = process_group or ProcessGroup(data_sets[0].device)
    states, minutes_per_job = [], minutes / len(jobs) if minutes else None
    for job, data, output in zip(jobs, data_sets, outputs, strict=True):
        run = _TrainingRun(job, data, output, process_group, use_compile)
        run.state.minutes = minutes_per_job = minutes_per_job or run.state.minutes
        with enable_fast_cuda_kernels() if job.recipe.training.tf32 else nullcontext():
            run.train(partial(on_progress, output))
        if process_group.is_main_process and (force or not is_saved_from_checkpoint(output)):
            run.save_best_weights(force)
        states.append(run.state)
    if process_group.is_main_process:
        for output in outputs:
            get_checkpoint_path(output).unlink()
    return states


class _TrainingRun:
    """The training of one weight file."""

    def __init__(
        self,
        job: TrainingJob,
        data: TrainingData,
        output: Path,
        process_group: ProcessGroup,
        use_compile: bool,
    ) -> None:
        self.system, self.recipe = job
        self.data, self.output, self.process_group = data, output, process_group
        self.state = TrainingState()
        self.best_system = copy.deepcopy(self.system)  # Before any of its modules is compiled.
        self.trainer = Trainer(self.system, self.recipe.training, data, process_group, use_compile)
        self._start_time: float | None = None
        self._load_checkpoint()
        self._process_time = time.process_time()

    def train(self, on_progress: Callable[[TrainingState], None]) -> None:
        state = self.state
        next_checkpoint_seconds = state.seconds
        while True:
            if self.process_group.is_main_process:
                if self._is_validation_due():
                    self._validate()
                if state.seconds >= next_checkpoint_seconds or state.progress >= 1:
                    next_checkpoint_seconds = state.seconds + _CHECKPOINT_INTERVAL_SECONDS
                    self._save_checkpoint()
            on_progress(state)
            if state.progress >= 1:
                return
            self._run_step()
            self._update_progress()

    def save_best_weights(self, force: bool) -> None:
        state, device = self.state, self.data.device
        run = {
            "recipe": self.recipe.name,
            "shapes": self.data.shape_count,
            "epochs": state.log[-1]["epoch"],
            "minutes": state.log[-1]["minutes"],
            "core_minutes": round(state.core_seconds / 60, 2),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "validation_cd": state.best,
        }
        provenance = {"run": run, "training": asdict(self.recipe.training)}
        save_weights(self.output, self.best_system, provenance, force=force)

    def _run_step(self) -> None:
        distance = self.trainer.step(self.state.step, self.state.progress)
        if not math.isfinite(distance):
            raise PcwtError(f"{self.recipe.name}: training diverged; lower its learning_rate")
        self.state.recent.append(distance)
        self.state.step += 1

    def _update_progress(self) -> None:
        state = self.state
        # The clock starts after the first step, which may compile for minutes.
        if self._start_time is None:
            self._start_time = time.monotonic() - state.seconds
        previous_process_time, self._process_time = self._process_time, time.process_time()
        clocks = self.process_group.all_gather(
            (time.monotonic() - self._start_time, self._process_time - previous_process_time)
        )
        state.seconds = clocks[0][0]  # The clock of rank 0 gives every process the same schedule.
        state.core_seconds += sum(core_seconds for _, core_seconds in clocks)
        if state.minutes:
            state.progress = min(state.seconds / 60 / state.minutes, 1)
        else:
            state.progress = min(state.step / self.trainer.step_count, 1)

    def _is_validation_due(self) -> bool:
        state = self.state
        if not state.log:
            return True
        if state.log[-1]["step"] == state.step:  # The run has just resumed.
            return False
        if state.progress >= 1:
            return True
        if state.minutes and state.seconds < state.next_validation_seconds:
            return False
        return state.progress * _VALIDATION_COUNT >= len(state.log)

    def _validate(self) -> None:
        """Append a row to the log, and keep the weights if their validation CD is the lowest."""
        state, config, start_time = self.state, self.recipe.training, time.monotonic()
        validation_cd = self._compute_validation_cd()
        duration = time.monotonic() - start_time
        state.next_validation_seconds = state.seconds + duration / _MAX_VALIDATION_TIME_FRACTION
        if validation_cd < state.best:
            state.best = validation_cd
            self.best_system.load_state_dict(self.system.state_dict())
        errors = [pool.compute_orthogonality_error().item() for pool in self.trainer.pools]
        state.log.append(
            {
                "step": state.step,
                "epoch": round(state.step * config.batch / self.data.epoch_size, 4),
                "minutes": round(state.seconds / 60, 2),
                "learning_rate": config.get_learning_rate(state.progress),
                "training_cd": statistics.fmean(state.recent) if state.recent else math.nan,
                "validation_cd": validation_cd,
                "orthogonality": sum(errors),
            }
        )
        state.recent.clear()
        write_log(get_log_path(self.output), state.log)

    def _compute_validation_cd(self) -> float:
        """The CD in the middle of the SNR range, as a geometric mean over the preferred n."""
        channel, architecture = self.recipe.training.channel, self.system.architecture
        n_values = channel.get_preferred_n(architecture) or [architecture.n_max]
        clouds, snr_db = self.data.validation_clouds, sum(channel.snr_db) / 2
        scores = {n: self.trainer.validate(clouds, n, snr_db) for n in set(n_values)}
        return math.prod(scores[n] for n in n_values) ** (1 / len(n_values))

    def _load_checkpoint(self) -> None:
        path = get_checkpoint_path(self.output)
        if checkpoint := read_checkpoint(path):
            check_same_run(path, checkpoint, self.recipe, self.data.identity)
            self.state = TrainingState(**checkpoint["state"])
            self.system.load_state_dict(checkpoint["system"])
            self.best_system.load_state_dict(checkpoint["best"])
            self.trainer.optimizer.load_state_dict(checkpoint["optimiser"])
        view = self.data.identity, self.state.step
        if any(other != view for other in self.process_group.all_gather(view)):
            raise PcwtError(f"{self.output}: the processes see different shapes or checkpoints")

    def _save_checkpoint(self) -> None:
        contents = {
            "state": asdict(self.state),
            "system": self.system.state_dict(),
            "best": self.best_system.state_dict(),
            "optimiser": self.trainer.optimizer.state_dict(),
        }
        path = get_checkpoint_path(self.output)
        write_checkpoint(path, self.recipe, self.data.identity, contents)
