"""The CSVs from which a run resumes."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from sys import intern
from typing import Any

from ..errors import InputError
from ..records import Incumbent, Origin, Run
from ..space.model import Config, Space
from ..target.identity import Identity, identity_id
from .csvlog import START, CsvLog, Position, damaged, header_of, last_rows, read_rows, split_row
from .files import fresh
from .respelling import stored_config

RUNS, CONFIGS, TRAJECTORY, STATE, INSTANCES = "runs.csv", "configs.csv", "trajectory.csv", "state.csv", "instances.csv"
VOIDED, CONTROLS, SOLVERS = "voided.csv", "controls.csv", "solvers.csv"
FILES = (STATE, TRAJECTORY, VOIDED, CONTROLS, RUNS, SOLVERS, CONFIGS, INSTANCES)  # each may rely on those after it
INSTANCE_COLUMNS, VOIDED_COLUMNS = ["instance", "digest"], [*Run._fields, "reason"]
SOLVER_COLUMNS = ["solver", "since", "files"]
LATEST_BYTES = 200_000
EDIT_CHECK_INTERVAL = 2.0
_TRUE = frozenset(["True", "TRUE", "true"])


def _parse_run(cells: list[str]) -> Run:
    config, instance, seed, cutoff, status, outcome, runtime, censored, quality, runhash, wall, cpu = cells[:12]
    key = intern(config), intern(instance), int(seed), float(cutoff)
    seen = status, outcome, float(runtime or "nan"), censored in _TRUE, float(quality or "nan"), runhash
    where = cells[12], cells[13], cells[14], float(cells[15]), cells[16], int(cells[17]), cells[18], cells[19]
    # Skips the named tuple's own constructor, which a million rows would feel.
    return tuple.__new__(Run, (*key, *seen, float(wall), float(cpu), *where))


def _parse_incumbent(cells: list[str]) -> Incumbent:
    return Incumbent(float(cells[0]), float(cells[1]), cells[2], float(cells[3] or "nan"), int(cells[4]), int(cells[5]))


def read_voided(folder: Path) -> dict[Origin, Run]:
    """The results that do not count."""
    return {run.origin: run for run in read_rows(folder / VOIDED, VOIDED_COLUMNS, _parse_run)}


def read_runs(folder: Path, config_ids: set[str] | None = None, since: Position = START) -> Iterator[Run]:
    """The results that stand: those in runs.csv that voided.csv has not withdrawn."""
    runs, voided = read_rows(folder / RUNS, Run._fields, _parse_run, config_ids, since), read_voided(folder)
    return (run for run in runs if run.origin not in voided) if voided else runs


def read_controls(folder: Path) -> Iterator[Run]:
    return read_rows(folder / CONTROLS, Run._fields, _parse_run)


def read_solver(folder: Path) -> Identity | None:
    """The files of the solver that the run is tuning. None until a result has come from it."""
    return [None, *read_rows(folder / SOLVERS, SOLVER_COLUMNS, lambda cells: json.loads(cells[2]))][-1]


def accept_new_solver(folder: Path) -> None:
    """The next result decides anew which files are the solver, and no earlier result is repeated to check on it."""
    if (folder / RUNS).exists():
        with closing(CsvLog(folder / SOLVERS, SOLVER_COLUMNS)) as log:
            log.append([["", fresh(folder / RUNS).stat().st_size, "null"]])
            log.sync()


def read_latest_runs(folder: Path) -> Iterator[Run]:
    """The last thousand or so results, but none from before the user accepted a new solver."""
    accepted = (int(since) for solver, since, _ in read_rows(folder / SOLVERS, SOLVER_COLUMNS, list) if not solver)
    with (folder / RUNS).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - LATEST_BYTES, *(size - 1 for size in accepted)))
        file.readline()
        return read_runs(folder, since=Position(file.tell(), 2))


def check_complete(folder: Path) -> None:
    """Refuses a run whose results are missing.

    A search that has taken steps cannot go on, or be reported, without the results that it took them on.
    """
    for name in (RUNS, CONFIGS):
        missing = not (folder / name).exists() or not (folder / name).stat().st_size
        if missing and last_rows(folder / STATE, "repeat"):
            raise InputError(folder / name, "this file is missing or empty. Restore it, or start a new run.")


def read_runs_at(folder: Path, offsets: list[int]) -> list[Run]:
    runs = []
    with (folder / RUNS).open("rb") as file:
        for offset in offsets:
            file.seek(offset)
            try:
                runs.append(_parse_run([*split_row(file.readline()), "", ""]))
            except ValueError, IndexError:
                raise damaged(f"{folder / RUNS}, at byte {offset}") from None
    return runs


def read_trajectory(folder: Path) -> list[Incumbent]:
    """The incumbents in the order of time, however the file was sorted."""
    return sorted(read_rows(folder / TRAJECTORY, Incumbent._fields, _parse_incumbent), key=lambda row: row.elapsed)


def read_configs(folder: Path, space: Space, wanted: set[str]) -> dict[str, Config]:
    rows = read_rows(folder / CONFIGS, ["config_id", *space.parameters], lambda row: stored_config(row, space), wanted)
    return {config.id: config for config in rows if config}


def read_config_ids(folder: Path) -> list[str]:
    """In the order in which they were first run."""
    if not (folder / CONFIGS).exists():
        return []
    with fresh(folder / CONFIGS).open(encoding="utf-8-sig", errors="replace") as file:
        return [line.partition(",")[0].strip('"') for line in file][1:]


def last_state_rows(folder: Path) -> list[dict[str, str]]:
    """The last step of each search."""
    return last_rows(folder / STATE, "repeat")


class Checkpoint:
    """Writes a run's CSVs.

    Runs are written as they come. Steps of the search wait for `sync`, after the results that they rely on.
    """

    def __init__(self, folder: Path, space: Space, *, fence: bool = False) -> None:
        self.folder, self._space = folder, space
        self.before_restoring: Callable[[str], None] = lambda _: None  # may raise, if the files are a successor's
        headers = {
            STATE: header_of(folder / STATE) or ["elapsed", "repeat", "step"],
            TRAJECTORY: list(Incumbent._fields),
            VOIDED: VOIDED_COLUMNS,
            CONTROLS: list(Run._fields),
            RUNS: list(Run._fields),
            SOLVERS: SOLVER_COLUMNS,
            CONFIGS: ["config_id", *space.parameters],
            INSTANCES: INSTANCE_COLUMNS,
        }
        self._logs = {name: CsvLog(folder / name, headers[name], fence=fence) for name in FILES}
        self._known = self._logs[CONFIGS].first_cells()
        self._waiting: dict[str, list[Any]] = {TRAJECTORY: [], STATE: []}
        self._checked = time.monotonic()
        self.digests = dict(self._logs[INSTANCES].read(lambda cells: (cells[0], cells[1])))

    def add_configs(self, configs: list[Config]) -> None:
        new = {config.id: config for config in configs if config.id not in self._known}
        self._logs[CONFIGS].append(
            [id_, *map(config.active.get, self._space.parameters)] for id_, config in new.items()
        )
        self._known.update(new)

    def add_digests(self, digests: dict[str, str]) -> None:
        self._logs[INSTANCES].append(digests.items())
        self.digests |= digests

    def add_runs(self, runs: list[Run]) -> None:
        self._logs[RUNS].append(runs)
        if runs and self._logs[RUNS].was_cut:
            self.undo_edits()

    def add_voided(self, voided: list[tuple[Run, str]]) -> None:
        """Records results that do not count, each with the reason. Those that are in runs.csv stay there."""
        self._logs[VOIDED].append((*run, reason) for run, reason in voided)

    def add_controls(self, runs: list[Run]) -> None:
        self._logs[CONTROLS].append(runs)

    def add_solver(self, identity: Identity) -> None:
        self._logs[SOLVERS].append(
            [[identity_id(identity), self._logs[RUNS].size, json.dumps(identity, sort_keys=True)]]
        )

    def add_incumbent(self, incumbent: Incumbent) -> None:
        self._waiting[TRAJECTORY].append(incumbent)

    def add_state(self, elapsed: float, row: dict[str, object]) -> None:
        """Adds a row to state.csv.

        Each approach saves columns of its own, which the file gains with the first row that has them.
        """
        log = self._logs[STATE]
        if new := [name for name in row if name not in log.header]:
            self.undo_edits()
            self.sync()
            log.add_columns(new)
        self._waiting[STATE].append([elapsed, *(row.get(name, "") for name in log.header[1:])])

    def sync_configs(self) -> None:
        self._logs[CONFIGS].sync()

    def sync(self) -> None:
        if time.monotonic() - self._checked >= EDIT_CHECK_INTERVAL:
            self.undo_edits()
        for name in reversed(FILES):
            self._logs[name].append(self._waiting.get(name, ()))
            self._waiting.get(name, []).clear()
            try:
                self._logs[name].sync()
            except OSError:
                if self._logs[name].is_intact():
                    raise
                self.undo_edits()

    def undo_edits(self) -> None:
        """Restores each file that was saved over or removed while the run was writing to it."""
        self._checked = time.monotonic()
        for name, log in self._logs.items():
            if not log.is_intact():
                self.before_restoring(name)
                log.restore()

    def close(self) -> None:
        for log in self._logs.values():
            log.close()
