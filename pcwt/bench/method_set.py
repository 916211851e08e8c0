"""The methods of a run, and the reason for each one that is skipped."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pcwt import model_store
from pcwt.bench.baselines.codebook import CodebookCapacity
from pcwt.bench.baselines.gpcc import GpccCodec
from pcwt.bench.baselines.ldpc_link import LdpcLink
from pcwt.bench.baselines.no_signal import NoSignal
from pcwt.bench.baselines.octree import OctreeCodec
from pcwt.bench.baselines.scan_octree import ScanOctreeCodec
from pcwt.bench.baselines.separation import CapacityBound, LdpcTransmission, SourceCodec
from pcwt.bench.config import MAX_OBJECT_N, BenchmarkConfig
from pcwt.bench.learned import LearnedMethod
from pcwt.bench.method import Method, MethodUnavailableError, OperatingPoint, check_awgn
from pcwt.bench.samples import SampleLoader
from pcwt.codec.transmitter import Effort
from pcwt.datasets import DatasetEntry, find_shapes, has_splits
from pcwt.errors import PcwtError
from pcwt.reporting.text import escape_surrogates

LEARNED_BASELINES = {
    "paper-small": "The paper's system, scaled down to train on a CPU.",
    "no-orthogonality": "paper-small without the orthogonality loss.",
    "no-folding": "paper-small without folding.",
    "sept-small": "A re-implementation of SEPT, scaled down to the budget of paper-small.",
}
_SCAN_BASELINES = ("octree-capacity", "octree-ldpc", "gpcc-capacity", "gpcc-ldpc", NoSignal.name)
BASELINE_NAMES = (*LEARNED_BASELINES, CodebookCapacity.name, *_SCAN_BASELINES)
_OBJECT_BASELINES = tuple(name for name in BASELINE_NAMES if name != "gpcc-ldpc")
_PRETRAINED_SUMMARIES = {model_store.DEFAULT_MODEL: "pcwt's default model.", **LEARNED_BASELINES}

ProgressTracker = Callable[[Sequence[DatasetEntry]], Iterable[DatasetEntry]]
"""Wraps the iteration over the training shapes, to report progress."""


@dataclass
class MethodSet:
    """Each method that runs, with its settings at each operating point that it supports."""

    operating_points: list[OperatingPoint]
    methods: dict[Method, dict[OperatingPoint, dict[str, Any]]] = field(default_factory=dict)
    skipped_methods: list[dict[str, Any]] = field(default_factory=list)

    def add_method(self, name: str, build: Callable[[], Method]) -> None:
        try:
            method = build()
        except MethodUnavailableError as reason:
            self.skipped_methods.append({"method": name, "n": None, "reason": str(reason)})
            return
        for operating_point in self.operating_points:
            try:
                settings = method.get_settings(operating_point)
                self.methods.setdefault(method, {})[operating_point] = settings
            except MethodUnavailableError as reason:
                skipped = {"method": name, "n": operating_point.n, "reason": str(reason)}
                if skipped not in self.skipped_methods:
                    self.skipped_methods.append(skipped)

    def add_models(self, config: BenchmarkConfig) -> None:
        """Add the default model and `config.models`, at `config.effort`."""
        self.add_method(
            model_store.DEFAULT_MODEL,
            partial(_create_pretrained, model_store.DEFAULT_MODEL, config.effort, config),
        )
        names, seen = {*_PRETRAINED_SUMMARIES, *BASELINE_NAMES}, {model_store.DEFAULT_MODEL}
        for argument in config.models:
            if argument in seen or (model := model_store.open_model(argument).name) in seen:
                continue
            seen.add(model)
            name, summary = argument, _PRETRAINED_SUMMARIES.get(model, "A user's model.")
            if model not in _PRETRAINED_SUMMARIES:
                name = _find_unique_name(Path(model), names)
            names.add(name)
            self.add_method(
                name, partial(LearnedMethod, name, model, config.effort, config.device, summary)
            )

    def add_baselines(
        self,
        config: BenchmarkConfig,
        sample_loader: SampleLoader,
        scratch_directory: Path,
        track_progress: ProgressTracker,
    ) -> None:
        """Add `config.baselines`. Learned ones use one forward pass, as published."""

        def create_codebook() -> Method:
            if config.whole_scans:
                raise MethodUnavailableError(f"supports only n up to {MAX_OBJECT_N}")
            check_awgn(config.operating_points[0].channel)  # Before the training split is read.
            if not has_splits(config.input_directory):
                raise MethodUnavailableError(
                    "requires a directory with both a train and a test split"
                )
            return CodebookCapacity(
                track_progress(find_shapes(config.input_directory, "train")),
                sample_loader,
                scratch_directory,
            )

        def create_octree() -> SourceCodec:
            return ScanOctreeCodec() if config.whole_scans else OctreeCodec.load()

        def create_ldpc(create_codec: Callable[[], SourceCodec]) -> Method:
            codec = create_codec()
            estimate_cd = codec.estimate_cd if isinstance(codec, OctreeCodec) else None
            return LdpcTransmission(codec, LdpcLink(config.design_snr_db, estimate_cd))

        builders: dict[str, Callable[[], Method]] = {
            **{
                name: partial(_create_pretrained, name, "fast", config)
                for name in LEARNED_BASELINES
            },
            "octree-capacity": lambda: CapacityBound(create_octree()),
            "octree-ldpc": partial(create_ldpc, create_octree),
            "gpcc-capacity": lambda: CapacityBound(GpccCodec()),
            "gpcc-ldpc": partial(create_ldpc, GpccCodec),
            CodebookCapacity.name: create_codebook,
            NoSignal.name: NoSignal,
        }
        if unknown := set(config.baselines) - {"all", *BASELINE_NAMES}:
            raise PcwtError(
                f"{min(unknown)}: no such baseline; choose all, {', '.join(BASELINE_NAMES)}"
            )
        present = {method.name for method in self.methods if isinstance(method, LearnedMethod)}
        selected = set(config.baselines)
        if "all" in selected:
            selected.update(_SCAN_BASELINES if config.whole_scans else _OBJECT_BASELINES)
        for name, build in builders.items():
            if name in selected and name not in present:
                self.add_method(name, build)


def _create_pretrained(name: str, effort: Effort, config: BenchmarkConfig) -> Method:
    if name not in model_store.list_pretrained_models():
        raise MethodUnavailableError(
            f"weights not installed; train the recipe {name} and add the result as a model"
        )
    return LearnedMethod(name, name, effort, config.device, _PRETRAINED_SUMMARIES[name])


def _find_unique_name(path: Path, used_names: set[str]) -> str:
    """The shortest suffix of a model's path that is not in `used_names`."""
    parts = (*path.parts[:-1], path.name.removesuffix(model_store.WEIGHT_FILE_SUFFIX))
    suffixes = (escape_surrogates("/".join(parts[-count:])) for count in range(1, len(parts) + 1))
    return next(
        (suffix for suffix in suffixes if suffix not in used_names), escape_surrogates(str(path))
    )
