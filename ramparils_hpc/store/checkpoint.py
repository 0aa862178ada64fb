"""The CSVs from which a run resumes."""

import json
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from sys import intern
from typing import Any

from ..errors import InputError
from ..records import Incumbent, Run
from ..search.state import State
from ..space.model import Config, Space
from .csvlog import START, CsvLog, Position, damaged, last_rows, read_rows, split_row

RUNS, CONFIGS, TRAJECTORY, STATE, INSTANCES = "runs.csv", "configs.csv", "trajectory.csv", "state.csv", "instances.csv"
FILES = (STATE, TRAJECTORY, RUNS, CONFIGS, INSTANCES)
INSTANCE_COLUMNS = ["instance", "digest"]
_STATE_FIELDS = sorted(fields(State), key=lambda field: field.type is Config)


def _parse_run(cells: list[str]) -> Run:
    config, instance, seed, cutoff, status, outcome, runtime, censored, quality, runhash, wall, cpu = cells[:12]
    key = intern(config), intern(instance), int(seed), float(cutoff)
    seen = status, outcome, float(runtime or "nan"), censored == "True", float(quality or "nan"), runhash
    where = cells[12], cells[13], cells[14], float(cells[15]), cells[16], int(cells[17])
    # Skips the named tuple's own constructor, which a million rows would feel.
    return tuple.__new__(Run, (*key, *seen, float(wall), float(cpu), *where))


def _parse_incumbent(cells: list[str]) -> Incumbent:
    return Incumbent(float(cells[0]), float(cells[1]), cells[2], float(cells[3] or "nan"), int(cells[4]), int(cells[5]))


def read_runs(folder: Path, config_ids: set[str] | None = None, since: Position = START) -> Iterator[Run]:
    return read_rows(folder / RUNS, Run._fields, _parse_run, config_ids, since)


def read_runs_at(folder: Path, offsets: list[int]) -> list[Run]:
    runs = []
    with (folder / RUNS).open("rb") as file:
        for offset in offsets:
            file.seek(offset)
            try:
                runs.append(_parse_run(split_row(file.readline())))
            except (ValueError, IndexError):
                raise damaged(f"{folder / RUNS}, at byte {offset}") from None
    return runs


def read_trajectory(folder: Path) -> list[Incumbent]:
    return list(read_rows(folder / TRAJECTORY, Incumbent._fields, _parse_incumbent))


def read_configs(folder: Path, space: Space, wanted: set[str]) -> dict[str, Config]:
    return {
        cells[0]: space.config({name: intern(v) for name, v in zip(space.parameters, cells[1:], strict=True) if v})
        for cells in read_rows(folder / CONFIGS, ["config_id", *space.parameters], list, wanted)
    }


def last_states(folder: Path, space: Space) -> tuple[float, dict[int, State]]:
    """The clock at the last step, and the last step of each search."""
    rows = last_rows(folder / STATE, "repeat")
    readers: dict[Any, Any] = {Config: lambda cell: space.config(json.loads(cell)), bool: "True".__eq__}
    try:
        states = [State(**{f.name: readers.get(f.type, f.type)(row[f.name]) for f in _STATE_FIELDS}) for row in rows]
        elapsed = max((float(row["elapsed"]) for row in rows), default=0.0)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(folder / STATE, "one of the last rows is damaged. Delete that line.") from None
    return elapsed, {state.repeat: state for state in sorted(states, key=lambda state: state.repeat)}


class Checkpoint:
    """Runs are written as they come. Steps of the search wait for `sync`, after the results that they rely on."""

    def __init__(self, folder: Path, space: Space, *, fence: bool = False) -> None:
        self.folder, self._space = folder, space
        headers = {
            STATE: ["elapsed", *(field.name for field in _STATE_FIELDS)],
            TRAJECTORY: list(Incumbent._fields),
            RUNS: list(Run._fields),
            CONFIGS: ["config_id", *space.parameters],
            INSTANCES: INSTANCE_COLUMNS,
        }
        self._logs = {name: CsvLog(folder / name, headers[name], fence=fence) for name in FILES}
        self._known = self._logs[CONFIGS].first_cells()
        self._waiting: dict[str, list[Any]] = {TRAJECTORY: [], STATE: []}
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

    def add_incumbent(self, incumbent: Incumbent) -> None:
        self._waiting[TRAJECTORY].append(incumbent)

    def add_state(self, elapsed: float, state: State) -> None:
        """A configuration is stored as its changes from the default, inactive ones included."""
        default = self._space.default.values.items()
        cells = (getattr(state, field.name) for field in _STATE_FIELDS)
        self._waiting[STATE].append(
            [elapsed]
            + [json.dumps(dict(sorted(c.values.items() - default))) if isinstance(c, Config) else c for c in cells]
        )

    def sync_configs(self) -> None:
        self._logs[CONFIGS].sync()

    def sync(self) -> None:
        for name in reversed(FILES):
            self._logs[name].append(self._waiting.get(name, ()))
            self._waiting.get(name, []).clear()
            self._logs[name].sync()

    def is_current(self) -> bool:
        return self._logs[STATE].is_current()

    def close(self) -> None:
        for log in self._logs.values():
            log.close()
