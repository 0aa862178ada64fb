"""The cache of results from other runs, as the driver uses it."""

import time
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..records import CACHE, SOLVED, UNSOLVED, Run
from ..scenario.instances import locate
from ..scenario.problem import Problem
from ..scenario.programs import fingerprint, instance_digest
from ..search.want import Request
from ..store.cache import Cache, Entry

NO_CACHE = ":memory:"
REFRESH = 10.0


class Reuse:
    def __init__(self, problem: Problem, cache_db: Path) -> None:
        self._execdir, self._info = problem.execdir, problem.info
        try:
            self._cache = Cache(cache_db, fingerprint(problem.scenario), problem.target)
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            problem_text = f"cannot use {cache_db}.d: {error.strerror}. Choose another path."
            raise InputError(problem.source.place("cache_db"), problem_text) from None
        self._digests: dict[str, str] = {}
        self._refreshed = time.monotonic()

    def digest(self, instance: str) -> str:
        if instance not in self._digests:
            self._digests[instance] = instance_digest(instance, self._execdir) + self._info.get(instance, "")
        return self._digests[instance]

    def look_up(self, request: Request) -> Run | None:
        if time.monotonic() - self._refreshed > REFRESH:
            self._cache.refresh()
            self._refreshed = time.monotonic()
        return self._cache.look_up(request.key, self.digest(request.key.instance), request.purpose)

    def keep(self, runs: list[Run]) -> int:
        """Returns how many were new. Crashes are left out, since their cause may pass."""
        new = [
            Entry(
                r.config_id,
                r.instance,
                self.digest(r.instance),
                r.seed,
                r.cutoff,
                r.status,
                r.runtime,
                r.quality,
                r.runhash,
            )
            for r in runs
            if r.outcome in (SOLVED, UNSOLVED) and r.host != CACHE
            if not self._cache.look_up(r.key, self.digest(r.instance), r.purpose)
        ]
        self._cache.add(new)
        return len(new)

    def close(self) -> None:
        self._cache.close()


def open_cache(problem: Problem) -> "closing[Reuse] | nullcontext[Any]":
    name = problem.scenario.cache_db
    return nullcontext() if name.lower() == NO_CACHE else closing(Reuse(problem, locate(name, problem.execdir)))
