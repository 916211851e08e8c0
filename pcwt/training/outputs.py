"""The files that a run writes: their paths, their ownership and the log."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from pcwt.errors import PcwtError
from pcwt.files.atomic import open_atomic
from pcwt.files.ownership import check_replaceable, claim_files, match_header
from pcwt.model_store import MODEL_OUTPUT, WEIGHT_FILE_SUFFIX, WeightFile
from pcwt.training.checkpoint import get_checkpoint_path, read_checkpoint
from pcwt.training.recipe import Recipe

_LOG_OUTPUT = match_header("a training log that pcwt wrote", b"step,epoch,minutes,learning_rate,")
_PART_NAME_PATTERN = re.compile(rf"n\d+-\d+{re.escape(WEIGHT_FILE_SUFFIX)}")


def get_log_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.log.csv")


def write_log(path: Path, rows: list[dict[str, float]]) -> None:
    table = [list(row.values()) for row in rows]
    with open_atomic(path) as file:
        np.savetxt(file, table, "%.6g", ",", header=",".join(rows[0]), comments="")


def plan_outputs(recipes: Sequence[Recipe], output: Path, resume: bool) -> list[Path]:
    """Return each recipe's weight file: `output`, or for several, files in that directory."""
    if len(recipes) == 1 and output.is_dir():
        raise PcwtError(f"{output}: is a directory; name the model file, such as mine.safetensors")
    if len(recipes) > 1 and output.is_file():
        raise PcwtError(f"{output}: is a file, but {len(recipes)} weight files need a directory")
    names = [f"n{r.model.n_min}-{r.model.n_max}{WEIGHT_FILE_SUFFIX}" for r in recipes]
    paths = [output] if len(recipes) == 1 else [output / name for name in names]
    checkpoints = [path for path in map(get_checkpoint_path, paths) if path.exists()]
    if checkpoints and not resume:
        raise PcwtError(f"{checkpoints[0]}: is an unfinished run; add `resume=True`, or delete it")
    if resume and not checkpoints:
        raise PcwtError(f"{output}: has no checkpoint to resume; start without `resume=True`")
    return paths


@contextmanager
def claim_outputs(outputs: Sequence[Path], force: bool) -> Iterator[None]:
    """Lock the weight files and logs against other runs, and check that they may be replaced.

    Every weight file in a model's directory is part of that model. With `force`, the parts of an
    earlier model that this run does not replace are removed after it succeeds.
    """
    with ExitStack() as claims:
        for output in outputs:
            may_exist = force or is_saved_from_checkpoint(output)
            claims.enter_context(claim_files([output], MODEL_OUTPUT, may_exist))
            check_replaceable(get_log_path(output), _LOG_OUTPUT, force)
        siblings = outputs[0].parent.glob(f"*{WEIGHT_FILE_SUFFIX}") if len(outputs) > 1 else ()
        stale_parts = sorted(set(siblings) - set(outputs))
        for path in stale_parts:
            is_part = _PART_NAME_PATTERN.fullmatch(path.name) and WeightFile(path).header
            if not (is_part and force):
                advice = ", or pass `force=True` to remove it" if is_part else ""
                raise PcwtError(
                    f"{path}: would become part of the new model; choose another output{advice}"
                )
        yield
        for path in stale_parts:
            path.unlink(missing_ok=True)
            if _LOG_OUTPUT.get_provenance(get_log_path(path)):
                get_log_path(path).unlink()


def is_saved_from_checkpoint(output: Path) -> bool:
    """Whether `output` is a part that the run in its checkpoint finished before it stopped."""
    if not output.is_file() or not (checkpoint := read_checkpoint(get_checkpoint_path(output))):
        return False
    try:
        validation_cd = WeightFile(output).header["run"]["validation_cd"]
    except (PcwtError, KeyError):
        return False
    return checkpoint["state"]["progress"] >= 1 and checkpoint["state"]["best"] == validation_cd
