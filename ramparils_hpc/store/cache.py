"""Results shared between runs: `<cache_db>.d/<fingerprint of the solver>/<number>.csv`, one file for each writer."""

import csv
import io
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from sys import intern
from typing import NamedTuple

from filelock import FileLock, Timeout

from ..errors import InputError
from ..records import CACHE, SOLVED, UNSOLVED, Run, RunKey
from ..worker.protocol import Answer, Target
from .csvlog import CsvLog, unescape
from .files import fresh, write_text

FORMAT_VERSION = 1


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


class Cache:
    def __init__(self, cache_db: Path, fingerprint: str, target: Target) -> None:
        root = cache_db.with_name(cache_db.name + ".d")
        self._folder, self._target = root / fingerprint, target
        self._folder.mkdir(parents=True, exist_ok=True)
        version = root / "format_version"
        if not version.exists():
            write_text(version, f"{FORMAT_VERSION}\n")
        if fresh(version).read_text().strip() != str(FORMAT_VERSION):
            raise InputError(version, "this cache is of a newer format than this program. Upgrade it.")
        self._entries: dict[tuple[str, str, int], list[Entry]] = {}
        self._offsets: dict[Path, int] = {}
        self._log: CsvLog | None = None
        self.refresh()

    def refresh(self) -> None:
        """Takes in what other drivers have added. A row that cannot be read only costs a run."""
        for path in sorted(self._folder.glob("*.csv")):
            if self._log and path == self._log.path:
                continue
            with suppress(OSError), fresh(path).open("rb") as file:
                start = file.seek(self._offsets.get(path, 0))
                whole = b"".join(file.read().rpartition(b"\n")[:2])
                self._offsets[path] = start + len(whole)
                for line in io.StringIO(whole.decode(errors="replace")):
                    with suppress(ValueError, csv.Error):
                        self._remember(_parse(*map(unescape, next(csv.reader([line])))))

    def _remember(self, entry: Entry) -> None:
        self._entries.setdefault((entry.config_id, entry.instance, entry.seed), []).append(entry)

    def look_up(self, key: RunKey, digest: str, purpose: str) -> Run | None:
        for entry in self._entries.get(key[:3], ()):
            answer = Answer(*entry[5:])
            outcome = self._target.judge(answer, entry.cutoff)[0]
            if entry.digest != digest or outcome not in (SOLVED, UNSOLVED):
                continue
            # An anytime solver's quality belongs to its cutoff, and so does a failure to a longer one.
            if entry.cutoff != key.cutoff and (
                self._target.quality or (outcome != SOLVED and entry.cutoff < key.cutoff)
            ):
                continue
            if answer.runtime > key.cutoff and entry.cutoff != key.cutoff:
                answer, outcome = Answer("TIMEOUT", key.cutoff), UNSOLVED
            status, runtime, quality, runhash = answer
            return Run(*key, status, outcome, runtime, outcome != SOLVED, quality, runhash, 0.0, 0.0, purpose, CACHE)
        return None

    def add(self, entries: Iterable[Entry]) -> None:
        if batch := list(entries):
            self._log = self._log or self._claim_file()
            self._log.append(batch)
            for entry in batch:
                self._remember(entry)

    def _claim_file(self) -> CsvLog:
        """The lock numbers the writers in turn. Where it fails, exclusive creation still gives each its own file."""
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


def _parse(*cells: str) -> Entry:
    config, instance, digest, seed, cutoff, status, runtime, quality, runhash = cells
    numbers = float(runtime or "nan"), float(quality or "nan")
    return Entry(intern(config), intern(instance), intern(digest), int(seed), float(cutoff), status, *numbers, runhash)
