"""A cache of scores on disk, so that a run can be resumed or extended."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcwt.errors import PcwtError

_LOCK_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class ScoreCache:
    """Scores keyed by a shape's hash and a trial's, which cover everything that affects them."""

    path: Path

    def get_scores(self, shape_hash: str) -> dict[bytes, np.ndarray]:
        with self._connect() as database:
            query = "SELECT trial, scores FROM scores WHERE shape = ?"
            rows = database.execute(query, [bytes.fromhex(shape_hash)])
            return {trial_hash: np.frombuffer(scores, "<f8") for trial_hash, scores in rows}

    def put_scores(self, scores: Mapping[tuple[str, bytes], np.ndarray]) -> None:
        rows = [
            (bytes.fromhex(shape_hash), trial_hash, values.astype("<f8").tobytes())
            for (shape_hash, trial_hash), values in scores.items()
        ]
        with self._connect() as database:
            database.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?, ?)", rows)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, _LOCK_TIMEOUT_SECONDS)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS scores"
                    "(shape, trial, scores, PRIMARY KEY (shape, trial)) WITHOUT ROWID"
                )
                yield database
        except sqlite3.Error as error:
            error_name = getattr(error, "sqlite_errorname", "")
            if error_name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise PcwtError(f"{self.path}: {error}; delete it to start again") from None
            raise PcwtError(
                f"{self.path}: cannot be written ({error}); its scores are intact, so free disk "
                "space or restore access, and run the command again to resume"
            ) from None
