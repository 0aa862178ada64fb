"""Results shared between runs: `<cache_db>.d/<fingerprint of the solver>/<number>.csv`, one file for each writer."""

import csv
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from sys import intern
from typing import NamedTuple

from filelock import FileLock, Timeout

from ..errors import InputError
from ..history.objective import Objective
from ..records import ANSWERED, CACHE, SOLVED, UNSOLVED, Run, RunKey
from ..store.csvlog import CsvLog, split_row
from ..store.files import fresh, write_text
from ..target.answer import Answer
from ..target.target import Target

FORMAT_VERSION = 2
VOID = "VOIDED"  # the status of a row that withdraws the earlier ones with its run and its runtime


class Entry(NamedTuple):
    config_id: str
    instance: str
    digest: str
    seed: int
    cutoff: float
    status: str
    runtime: float
    quality: float
    runhash: str
    solver: str = ""  # the id of the solver's files; empty if that is not known
    cpu_time: float = math.nan
    numbers: str = ""

    @property
    def fact(self) -> tuple[str, str, int, float, str]:
        return self.config_id, self.instance, self.seed, self.cutoff, repr(self.runtime)


class Cache:
    def __init__(self, cache_db: Path, fingerprint: str, target: Target, objective: Objective) -> None:
        root = cache_db.with_name(cache_db.name + ".d")
        self._folder, self._target, self._objective = root / fingerprint, target, objective
        self._folder.mkdir(parents=True, exist_ok=True)
        self._version = root / "format_version"
        if self._version.exists() and fresh(self._version).read_text().strip() not in ("1", str(FORMAT_VERSION)):
            raise InputError(self._version, "this cache is of a newer format than this program. Upgrade it.")
        self._entries: dict[tuple[str, str, int], list[tuple[Entry, Path]]] = {}
        self._offsets: dict[Path, int] = {}
        self._log: CsvLog | None = None
        self.refresh()

    @property
    def own_file(self) -> Path | None:
        return self._log.path if self._log else None

    def refresh(self) -> None:
        """Takes in what other drivers have added. A row that cannot be read only costs a run."""
        for path in sorted(self._folder.glob("*.csv"), key=lambda path: (len(path.name), path.name)):
            if path == self.own_file:
                continue
            with suppress(OSError), fresh(path).open("rb") as file:
                start = file.seek(self._offsets.get(path, 0))
                *lines, _torn = file.read().split(b"\n")
                self._offsets[path] = start + sum(map(len, lines)) + len(lines)
                for line in lines:
                    with suppress(ValueError, csv.Error):
                        self._remember(_parse(split_row(line)), path)

    def _remember(self, entry: Entry, path: Path) -> None:
        known = self._entries.setdefault((entry.config_id, entry.instance, entry.seed), [])
        if entry.status == VOID:
            known[:] = [pair for pair in known if pair[0].fact != entry.fact]
        else:
            known.append((entry, path))

    def look_up(self, key: RunKey, digest: str, solver: str | None) -> Iterator[tuple[Run, Path]]:
        """The stored results that answer the run, each with its file. With None for `solver`, any solver's."""
        for entry, path in self._entries.get(key[:3], ()):
            answer = Answer(*entry[5:9])
            outcome = self._target.judge(answer, entry.cutoff)[0]
            if entry.digest != digest or outcome not in ANSWERED or not self._is_usable(entry, solver):
                continue
            status, runtime, quality, runhash, _ = answer
            run = Run(*key, status, outcome, runtime, outcome != SOLVED, quality, runhash, 0.0, entry.cpu_time, "")
            run = run._replace(host=CACHE, numbers=entry.numbers)
            if not self._objective.settles(run._replace(cutoff=entry.cutoff), key.cutoff):
                continue
            if runtime > key.cutoff != entry.cutoff:  # what would have been seen under the shorter cutoff
                run = run._replace(
                    status="TIMEOUT", outcome=UNSOLVED, runtime=key.cutoff, censored=True, quality=math.nan, runhash=""
                )
            yield run, path

    def _is_usable(self, entry: Entry, solver: str | None) -> bool:
        if self._objective.needs_curves and not (entry.numbers or math.isnan(entry.quality)):
            return False
        if entry.solver:
            return solver in (None, entry.solver)
        target, command = self._target, self._target.command
        if not command or target.quality:
            return True
        # Format version 1 measured CPU time, and took exit status 0 for solved, which only the scenario may declare.
        timed_alike = target.clock == "cpu" or (target.clock, target.cpus) == ("auto", 1)
        return timed_alike and bool(entry.status != "OK" or command.answer_pattern or command.solved_exit_codes)

    def add(self, entries: Iterable[Entry]) -> None:
        if batch := list(entries):
            if not self._log:
                write_text(self._version, f"{FORMAT_VERSION}\n")
                self._log = self._claim_file()
            self._log.append(batch)
            for entry in batch:
                self._remember(entry, self._log.path)

    def _claim_file(self) -> CsvLog:
        """Picks a cache file that only this driver writes to.

        A lock numbers the writers in turn. Where locks do not work, exclusive creation still gives each its own file.
        """
        lock = FileLock(self._folder / "lock", timeout=5, fallback_to_soft=False)
        with suppress(Timeout, OSError, NotImplementedError):
            lock.acquire()
        try:
            for number in count(len(self._offsets)):
                with suppress(FileExistsError):
                    os.close(os.open(path := self._folder / f"{number}.csv", os.O_CREAT | os.O_EXCL, 0o666))
                    break
            return CsvLog(path, Entry._fields)
        finally:
            lock.release()

    def close(self) -> None:
        if self._log:
            with suppress(OSError):
                self._log.sync()
            self._log.close()


def _parse(cells: list[str]) -> Entry:
    """Reads one row of a cache file. A row of format version 1 lacks the last three cells."""
    config, instance, digest, seed, cutoff, status, runtime, quality, runhash, *rest = cells
    solver, cpu, more = [*rest, "", "", ""][:3]
    key = intern(config), intern(instance), intern(digest), int(seed), float(cutoff)
    numbers = float(runtime or "nan"), float(quality or "nan")
    return Entry(*key, status, *numbers, runhash, intern(solver), float(cpu or "nan"), more)
