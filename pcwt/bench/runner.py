"""A benchmark run: select the shapes and methods, sweep, and save."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from pcwt.bench import figure_data
from pcwt.bench.config import BenchmarkConfig
from pcwt.bench.learned import LearnedMethod
from pcwt.bench.method_set import MethodSet, ProgressTracker
from pcwt.bench.output import save_results
from pcwt.bench.samples import SampleLoader, ScanLoader, sample_stratified
from pcwt.bench.saved_clouds import CloudWriter, is_in_cloud_directories
from pcwt.bench.score_cache import ScoreCache
from pcwt.bench.scoring import Scorer
from pcwt.bench.summary import summarize_sweep
from pcwt.bench.sweep import Sweep, SweepResult, Trial
from pcwt.codec import Transmitter
from pcwt.codec.transmitter import DEFAULT_N
from pcwt.datasets import DatasetEntry, find_shapes, load_entry
from pcwt.errors import PcwtError
from pcwt.geometry.normalization import UpAxis
from pcwt.process_group import ProcessGroup
from pcwt.reporting.results import (
    SCORE_CACHE_FILE_NAME,
    Results,
    check_display_options,
    describe_skipped_method,
)

_UP_AXIS_SHAPE_COUNT = 32
_MAX_DEFAULT_WORKER_COUNT = 8  # Each holds its own copy of torch and of the models.


def run_benchmark(
    config: BenchmarkConfig,
    process_group: ProcessGroup,
    on_progress: Callable[[SweepResult, int], None] = lambda sweep_result, total: None,
    track_progress: ProgressTracker = iter,
) -> Results:
    """Run the benchmark. The main process writes `config.output_directory`, if it is set.

    `on_progress` gets the scores so far and the shape count, at the start and after each batch.
    """
    config = replace(config, device=str(process_group.device))
    entries = _find_entries(config)
    scorer = Scorer(config.with_color, config.accuracy)
    scorer.check_labels(entry.label for entry in entries)
    method_set = MethodSet(config.operating_points)
    method_set.add_models(config)
    up = _select_up_axis(config, entries, method_set)
    sample_loader = SampleLoader(up, config.rotate, config.seed)
    if config.whole_scans:
        sample_loader = ScanLoader(up, config.rotate, config.seed, config.with_color)
    with tempfile.TemporaryDirectory(prefix="pcwt-") as scratch_directory:
        method_set.add_baselines(config, sample_loader, Path(scratch_directory), track_progress)
        directory = config.output_directory or Path(scratch_directory)
        sweep = Sweep(
            sample_stratified(entries, config.limit),
            sample_loader,
            _list_trials(config, method_set, scorer),
            ScoreCache(directory / SCORE_CACHE_FILE_NAME),
            CloudWriter(directory, config.force) if config.save_clouds else None,
        )
        sweep_result = SweepResult()
        on_progress(sweep_result, len(sweep.entries))
        for batch in sweep.run(process_group, _count_workers(config, process_group)):
            sweep_result.extend(batch)
            on_progress(sweep_result, len(sweep.entries))
        if not sweep_result.scores:
            first_error, *_ = sweep_result.unreadable.values()
            raise PcwtError(f"{config.input_directory}: no shape could be read. {first_error}")
        results = summarize_sweep(config, process_group, method_set, sweep, sweep_result)
        if config.output_directory and process_group.is_main_process:
            _save_run(config.output_directory, config, sweep, sweep_result, results)
            _remove_stale_clouds(config.output_directory, entries, sweep, sweep_result)
    return results


def _count_workers(config: BenchmarkConfig, process_group: ProcessGroup) -> int:
    if config.worker_count:
        return config.worker_count
    is_cpu = process_group.device.type == "cpu"
    return min(torch.get_num_threads(), _MAX_DEFAULT_WORKER_COUNT) if is_cpu else 1


def _list_trials(config: BenchmarkConfig, method_set: MethodSet, scorer: Scorer) -> list[Trial]:
    if not method_set.methods:
        reasons = "; ".join(map(describe_skipped_method, method_set.skipped_methods))
        raise PcwtError(f"no method can run. {reasons}")
    skipped_names = [skipped["method"] for skipped in method_set.skipped_methods]
    names = [method.name for method in method_set.methods]
    check_display_options(names, skipped_names, config.labels, config.hidden_methods)
    return [
        Trial(method, operating_point, settings, scorer)
        for method, operating_points in method_set.methods.items()
        for operating_point, settings in operating_points.items()
    ]


def _save_run(
    directory: Path,
    config: BenchmarkConfig,
    sweep: Sweep,
    sweep_result: SweepResult,
    results: Results,
) -> None:
    entries = list(sweep_result.scores)
    gallery_entries = sample_stratified(entries, figure_data.GALLERY_SHAPE_COUNT)
    if config.whole_scans:  # The gallery transmits its shapes again, which is slow for scans.
        gallery_entries = [min(entries, key=lambda entry: entry.path.stat().st_size)]
    samples = list(map(sweep.sample_loader.load, gallery_entries))
    results["exhibits"], arrays = figure_data.collect_figure_data(sweep.trials, samples)
    save_results(directory, results, arrays, sweep.trials, sweep_result, config.force)


def _remove_stale_clouds(
    directory: Path, input_entries: list[DatasetEntry], sweep: Sweep, sweep_result: SweepResult
) -> None:
    writer, saved_paths = CloudWriter(directory), []
    for entry in sweep_result.scores if sweep.cloud_writer else ():
        saved_paths.append(writer.get_reference_path(entry.name))
        for trial in sweep.trials:
            path = writer.get_output_path(entry.name, trial.method.name, trial.operating_point)
            saved_paths.append(path)
    writer.remove_stale_clouds([*saved_paths, *(entry.path for entry in input_entries)])


def _find_entries(config: BenchmarkConfig) -> list[DatasetEntry]:
    """The test split, excluding the bench's own outputs below the input directory."""
    entries = find_shapes(config.input_directory, "test")
    output = config.output_directory and config.output_directory.resolve()
    if output and config.input_directory.resolve() in output.parents:
        entries = [entry for entry in entries if entry.path.parent.resolve() != output]
    if output and not is_in_cloud_directories(config.input_directory, output):
        entries = [
            entry for entry in entries if not is_in_cloud_directories(entry.path.parent, output)
        ]
    elif config.save_clouds:
        raise PcwtError(
            f"{config.input_directory}: `save_clouds` would write into this input directory; "
            "choose another `output_directory`"
        )
    if not entries:
        raise PcwtError(
            f"{config.input_directory}: holds no shapes outside {config.output_directory}"
        )
    return entries


def _select_up_axis(
    config: BenchmarkConfig, entries: list[DatasetEntry], method_set: MethodSet
) -> UpAxis:
    """One axis for the directory, independent of the limit: its layout's or the first model's."""
    if config.up != "auto":
        return config.up
    reference_model = next(
        (method for method in method_set.methods if isinstance(method, LearnedMethod)), None
    )
    if entries[0].up != "z" or config.rotate or config.whole_scans:
        return entries[0].up
    if reference_model is None:
        return "z"
    clouds = []
    for entry in sample_stratified(entries, _UP_AXIS_SHAPE_COUNT):
        with suppress(PcwtError):  # The sweep reports it.
            clouds.append(load_entry(entry))
    n = min(reference_model.model.object_n, key=lambda n: abs(n - DEFAULT_N))
    # A separate transmitter keeps loaded networks out of the method, which is pickled.
    return Transmitter(reference_model.model.name, config.device).select_up_axis(clouds, n)
