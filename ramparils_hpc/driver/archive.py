"""The older part of a long runs.csv. pandas takes its totals, and a row is parsed only when the search asks for it."""

import io
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..analysis.frames import is_among
from ..history.runhistory import RunHistory
from ..records import TEST, Origin, Run
from ..store.checkpoint import RUNS, read_runs_at
from ..store.csvlog import START, Position, stored_columns, unescape
from .ledger import Ledger

BLOCK = 2**24
_WORDS = ("config_id", "status", "outcome", "purpose", "host", "worker")
_NUMBERS = ("cutoff", "runtime", "quality", "wall_time", "cpu_time", "elapsed")
# As a category, an instance named 010 would become the number 10.
_TYPES: dict[str, Any] = {"instance": object, "seed": int, "offset": int}
_TYPES |= dict.fromkeys(_WORDS, "category") | dict.fromkeys(_NUMBERS, float)
Numbers = NDArray[np.integer[Any]]


class Archive(Mapping[str, list[Run]]):
    """The recorded runs of a long runs.csv.

    A configuration's rows are read from the file when they are first needed.
    """

    def __init__(self, folder: Path, numbers: dict[str, int], owners: Numbers, offsets: Numbers) -> None:
        self._folder, self._numbers = folder, numbers
        self._offsets = offsets[np.argsort(owners, kind="stable")]
        self._edges = np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=len(numbers)))])

    def __getitem__(self, config_id: str) -> list[Run]:
        number = self._numbers[config_id]
        return read_runs_at(self._folder, self._offsets[self._edges[number] : self._edges[number + 1]].tolist())

    def __contains__(self, config_id: object) -> bool:
        return config_id in self._numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


def take_in(folder: Path, size: int, ledger: Ledger, history: RunHistory, voided: Collection[Origin]) -> Position:
    """Adds the rows in about the first `size` bytes to the ledger and the history. Returns where the rest begins."""
    numbers: dict[str, int] = {}
    owners, offsets = [], []
    rest = START
    for block, starts, end in _blocks(folder, size):
        rest = end
        stands = ~is_among(block, voided).to_numpy() if voided else slice(None)
        block, starts = block[stands], starts[stands]
        ledger.add(block)
        tuning = (block.purpose != TEST).to_numpy()
        runs = block if tuning.all() else block[tuning]
        history.add_archived(runs)
        names = runs.config_id.cat
        known = [numbers.setdefault(name, len(numbers)) for name in names.categories.tolist()]
        owners.append(np.array(known, dtype=np.int32)[names.codes])
        offsets.append(starts[tuning])
    if owners:
        history.archive = Archive(folder, numbers, np.concatenate(owners), np.concatenate(offsets))
    return rest


def _blocks(folder: Path, size: int) -> Iterator[tuple[pd.DataFrame, Numbers, Position]]:
    """Reads the file in blocks. Yields each block's rows, the offset of each row, and the position after them.

    It ends early at a block that has to be read row by row.
    """
    names = list(Run._fields[: stored_columns(folder / RUNS, Run._fields)])
    with (folder / RUNS).open("rb") as file:
        end = Position(len(file.readline()), 2)
        while end.offset < size:
            data = file.read(min(BLOCK, size - end.offset)) + file.readline()
            ends = end.offset + 1 + np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
            try:
                block = _parse(data, names)
            except ValueError:
                return
            if len(block) != len(ends) or b"\0" in data:
                return
            if b"'" in data:
                block["instance"] = block.instance.map(unescape)
            starts, end = np.concatenate([[end.offset], ends[:-1]]), Position(int(ends[-1]), end.line + len(ends))
            yield block, starts, end


def _parse(data: bytes, names: list[str]) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO(data),
        names=names,
        usecols=list(_TYPES),
        dtype=_TYPES,
        index_col=False,
        keep_default_na=False,
        na_values={"runtime": [""], "quality": [""]},
        lineterminator="\n",
        low_memory=False,
        encoding_errors="replace",
    )
