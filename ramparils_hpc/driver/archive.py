"""The older part of a long runs.csv. pandas takes its totals, and a row is parsed only when the search asks for it."""

import io
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..analysis.frames import has_quality, is_among
from ..records import CACHE, CAPPED, CHARGED, CRASHED, SOLVED, TEST, UNSOLVED, Origin, Run
from ..search.context import Search
from ..search.team import Team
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
    """Each configuration's runs, read from their places in the file."""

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


def take_in(folder: Path, size: int, ledger: Ledger, team: Team, voided: Collection[Origin]) -> Position:
    """Has the effect of observing the rows in about the first `size` bytes. Returns where the rest begins."""
    numbers: dict[str, int] = {}
    owners, offsets, too_good = [], [], []
    rest = START
    for block, starts, end in _blocks(folder, size):
        rest = end
        if voided:
            stands = ~is_among(block.assign(instance=block.instance.map(unescape)), voided).to_numpy()
            block, starts = block[stands], starts[stands]
        _account(ledger, block)
        tuning = (block.purpose != TEST).to_numpy()
        runs = block[tuning]
        for search in team.searches:
            _tally(search, runs)
        names = runs.config_id.cat
        known = [numbers.setdefault(name, len(numbers)) for name in names.categories.tolist()]
        owners.append(np.array(known, dtype=np.int32)[names.codes])
        offsets.append(starts[tuning])
        if team.lead.table.objective.quality:
            too_good += runs.config_id[runs.quality < team.lead.table.objective.floor].unique().tolist()
    if not owners:
        return rest
    archive = Archive(folder, numbers, np.concatenate(owners), np.concatenate(offsets))
    for search in team.searches:
        search.table.archive = archive
        for config_id in too_good:  # the table drops a floor that its runs disprove
            if search.table.objective.floor > -np.inf:
                search.table.finished(config_id)
    return rest


def _blocks(folder: Path, size: int) -> Iterator[tuple[pd.DataFrame, Numbers, Position]]:
    """Rows, the offset of each, and the position after them. It ends early at a block that needs a closer look."""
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


def _account(ledger: Ledger, runs: pd.DataFrame) -> None:
    """Ledger.add, for many rows at once."""
    for worker, offset in runs.groupby("worker", observed=True).offset.max().items():
        ledger.offsets[str(worker)] = max(offset, ledger.offsets.get(str(worker), 0))
    runs = runs[runs.purpose.isin(CHARGED)]
    reported = runs.outcome.isin([SOLVED, UNSOLVED]) & (runs.runtime >= 0)
    seconds = np.maximum(np.where(reported, np.minimum(runs.runtime, runs.cutoff), runs.wall_time), runs.cpu_time)
    ledger.outcomes += {str(outcome): n for outcome, n in runs.outcome.value_counts().items()}
    ledger.solver_seconds += float(seconds[runs.host != CACHE].sum())
    ledger.cached += int((runs.host == CACHE).sum())
    ledger.busy_seconds += float(runs.wall_time.sum())
    ledger.elapsed = float(runs.elapsed.to_numpy().max(initial=ledger.elapsed))


def _tally(search: Search, runs: pd.DataFrame) -> None:
    """Search.observe, for many rows at once, apart from the table."""
    wall_times, solved = runs.wall_time[runs.outcome != CAPPED].to_numpy(), runs[runs.outcome == SOLVED]
    search.finished += len(wall_times)
    search.wall_time += float(wall_times.sum())
    search.longest_run = float(wall_times.max(initial=search.longest_run))
    search.crashed += int((runs.outcome == CRASHED).sum())
    search.valid += len(solved)
    objective = search.table.objective
    if objective.quality:
        search.valid += int(((runs.outcome == UNSOLVED) & has_quality(runs, objective)).sum())
    if objective.finished is not None:
        objective.finished.update(map(unescape, solved.instance.unique()))
    reported = runs.runtime.clip(0, runs.cutoff)
    search.reported_time += float(reported.sum())
    search.witness_time += float(reported[runs.config_id == search.start.id].sum())
    search.total_overhead += float((solved.wall_time - solved.runtime).clip(lower=0).sum())
    names = solved.config_id.to_numpy(object)
    groups: Any = solved.groupby(["instance", "status"], observed=True).indices
    for (instance, status), rows in groups.items():
        search.answers.add(unescape(instance), str(status), *names[rows])
