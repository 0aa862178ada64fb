"""Answers requests from the cache, once a few of its results have been checked by running them again."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..health.evidence import contradicts, difference
from ..health.inquiries import GLARING_FACTOR
from ..health.site import Withdrawal
from ..history.objective import Objective
from ..records import ANSWERED, CACHE, Run, RunKey
from ..request import Request
from ..scenario.instances import locate
from ..scenario.problem import Problem
from ..scenario.programs import fingerprint, instance_digest
from ..target.identity import identity_id
from .files import VOID, Cache, Entry

NO_CACHE = ":memory:"
REFRESH = 10.0
# Each file of the cache is trusted once runs of this many configurations have come out as it says, and is given up
# after this many have not.
AGREEMENTS, DOUBTS = 3, 2


class Reuse:
    def __init__(self, problem: Problem, cache_db: Path) -> None:
        self._execdir, self._info, self._target = problem.execdir, problem.info, problem.target
        try:
            self._cache = Cache(cache_db, fingerprint(problem.scenario), problem.target, Objective.of(problem.scenario))
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            problem_text = f"cannot use {cache_db}.d: {error.strerror}. Choose another path."
            raise InputError(problem.source.place("cache_db"), problem_text) from None
        self._digests: dict[str, str] = {}
        self._refreshed = time.monotonic()
        self._solver: str | None = None  # not known until a worker has run it
        self._checks: set[RunKey] = set()
        self._agreed: defaultdict[Path, set[str]] = defaultdict(set)
        self._doubts: Counter[Path] = Counter()
        self._on_probation: defaultdict[Path, list[Run]] = defaultdict(list)  # taken before the file was trusted

    def set_solver(self, solver: str) -> None:
        self._solver = identity_id({"files": solver, "clock": f"{self._target.clock} {self._target.cpus}"})

    def digest(self, instance: str) -> str:
        if instance not in self._digests:
            self._digests[instance] = instance_digest(instance, self._execdir) + self._info.get(instance, "")
        return self._digests[instance]

    def _stored(self, key: RunKey) -> list[tuple[Run, Path]]:
        found = self._cache.look_up(key, self.digest(key.instance), self._solver)
        return [(run, path) for run, path in found if self._doubts[path] < DOUBTS]

    def _is_trusted(self, path: Path) -> bool:
        return path == self._cache.own_file or len(self._agreed[path]) >= AGREEMENTS

    def answer(
        self, requests: list[Request], in_flight: Collection[RunKey]
    ) -> tuple[list[tuple[Request, Run]], list[Request]]:
        """Returns the requests that the cache answers, and those that have to be run.

        The first that a file could answer are run all the same, to check it. Its others wait for those checks.
        """
        if time.monotonic() - self._refreshed > REFRESH:
            self._cache.refresh()
            self._refreshed = time.monotonic()
        self._checks = {key for key in self._checks if key in in_flight}
        hits, to_run = [], []
        for request in requests:
            key = request.key
            stored = [] if key in in_flight else self._stored(key)
            usable = [
                (run, path) for run, path in stored if self._is_trusted(path) or key.config_id in self._agreed[path]
            ]
            if usable:
                run, path = usable[0][0]._replace(purpose=request.purpose, cpu_time=0.0), usable[0][1]
                hits.append((request, run))
                self._on_probation[path] += [] if self._is_trusted(path) else [run]
            elif not stored:
                to_run.append(request)
            elif len(self._checks) < AGREEMENTS and all(key.config_id != check.config_id for check in self._checks):
                self._checks.add(key)
                to_run.append(request._replace(cap=None))
        return hits, to_run

    def keep(self, runs: Iterable[Run]) -> list[Withdrawal]:
        """Stores new results, and checks old ones against them. Crashes are left out, since their cause may pass."""
        new, withdrawals = [], []
        for run in runs:
            if run.outcome not in ANSWERED or run.host == CACHE:
                continue
            is_new = True
            for old, path in {path: (old, path) for old, path in self._stored(run.key)}.values():
                text = difference(old, [run], quality=self._target.quality)
                is_new &= bool(text)
                if not text:
                    self._agreed[path].add(run.config_id)
                elif not self._is_trusted(path):
                    glaring = difference(old, [run], quality=self._target.quality, factor=GLARING_FACTOR)
                    self._doubts[path] += DOUBTS if glaring or contradicts(old, run) else 1
                    if self._doubts[path] >= DOUBTS:
                        reason = f"{path} is out of date ({run.config_id} on {run.instance}: {text})"
                        withdrawals.append(Withdrawal(reason, self._on_probation.pop(path, [])))
            new += [self._entry(run)] * is_new
        self._cache.add(new)
        return withdrawals

    def void(self, runs: Iterable[Run]) -> None:
        own = (run for run in runs if run.outcome in ANSWERED and run.host != CACHE)
        self._cache.add(self._entry(run)._replace(status=VOID) for run in own)

    def take_in(self, runs: Iterable[Run]) -> int:
        """Stores another tool's results. Returns how many were new."""
        finished = (run for run in runs if run.outcome in ANSWERED)
        new = [self._entry(run)._replace(cpu_time=math.nan) for run in finished if not self._stored(run.key)]
        self._cache.add(new)
        return len(new)

    def _entry(self, run: Run) -> Entry:
        key = run.config_id, run.instance, self.digest(run.instance), run.seed, run.cutoff
        answer = run.status, run.runtime, run.quality, run.runhash
        return Entry(*key, *answer, self._solver or "", run.cpu_time, run.numbers)

    def close(self) -> None:
        self._cache.close()


def open_cache(problem: Problem) -> closing[Reuse] | nullcontext[Any]:
    name = problem.scenario.cache_db
    return nullcontext() if name.lower() == NO_CACHE else closing(Reuse(problem, locate(name, problem.execdir)))
