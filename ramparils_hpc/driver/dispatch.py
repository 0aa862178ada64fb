"""Brings the pool in line with what is wanted: starts the missing runs, and cancels the unwanted ones."""

import math
from collections.abc import Collection
from itertools import islice

from ..cache.reuse import Reuse
from ..pool.member import Report
from ..pool.pool import Pool
from ..records import Run, RunKey
from ..request import Request
from ..scenario.problem import Problem
from ..scenario.programs import stamped_digest
from ..search.want import Want
from ..space.model import Config
from ..store.checkpoint import Checkpoint
from .listener import Listener


class Dispatcher:
    def __init__(
        self, problem: Problem, pool: Pool, checkpoint: Checkpoint, listener: Listener, reuse: Reuse | None
    ) -> None:
        self._execdir, self._pool, self._checkpoint = problem.execdir, pool, checkpoint
        self._listener, self._reuse = listener, reuse
        scenario, slots = problem.scenario, pool.backend.workers * pool.backend.slots
        # One slot and a budget in runs: nothing that depends on timing is allowed, so the trajectory is repeatable.
        self.repeatable = slots == 1 and scenario.max_runs is not None
        pool.prefetching = not self.repeatable
        # Spare runs cost nothing only if the budget is in wall time.
        self._speculating = slots > 1 and not (scenario.max_runs or scenario.cpu_budget)
        self._configs: dict[RunKey, Config] = {}

    def config_of(self, run: Run) -> Config | None:
        """The configuration of a run that has ended. None if an earlier driver started the run."""
        return self._configs.pop(run.key, None)

    def dispatch(self, want: Want, held: Collection[RunKey], runs_left: float) -> bool:
        """Starts the wanted runs and cancels the others. Returns whether there is anything to wait for.

        `held` runs have crashed and are being looked into, so they are not started again.
        """
        pool, capacity = self._pool, self._pool.capacity
        wanted = list(islice(want.runs, max(1, capacity) + 1))
        listed = {request.key for request in wanted}
        spare = self._spare(want, listed)
        pool.cancel([key for key in pool.flights if key not in listed and not want.keeps(key)])
        starved = len(wanted) > capacity
        if held:
            wanted, spare = ([request for request in part if request.key not in held] for part in (wanted, spare))
        if runs_left < math.inf:
            allowed = max(0, int(runs_left) - len(pool.flights) - len(held))
            wanted = [request for request in wanted if request.key not in pool.flights][:allowed]
        if self.repeatable:
            wanted = [request._replace(cap=None) for request in wanted]
        if self._reuse:
            hits, to_run = self._reuse.answer(wanted + spare, pool.flights)
            pool.results += [Report(run) for _, run in hits]
            self._note_starts([request for request, _ in hits])
            urgent = {request.key for request in wanted}
            wanted, spare = ([r for r in to_run if (r.key in urgent) == is_urgent] for is_urgent in (True, False))
        answered = bool(pool.results)
        self._note_starts(pool.assign(wanted, spare))
        pool.send(starved=starved and not answered)
        return bool(listed) and not answered

    def _spare(self, want: Want, listed: set[RunKey]) -> list[Request]:
        """As many spare runs as there are idle slots. They are added to `listed`."""
        spare, slots = [], self._pool.slots
        for request in want.spare if self._speculating and len(listed) < slots else ():
            if request.key not in listed:
                listed.add(request.key)
                spare.append(request)
                if len(listed) == slots:
                    break
        return spare

    def _note_starts(self, requests: list[Request]) -> None:
        """Records the configurations of new runs, so that each is on disk before a worker can report on it."""
        if not requests:
            return
        checkpoint, flights = self._checkpoint, self._pool.flights
        checkpoint.add_configs([request.config for request in requests])
        if self._pool.backend.polled:
            checkpoint.sync_configs()
        if new := {request.key.instance for request in requests if request.key.instance not in checkpoint.digests}:
            checkpoint.add_digests({name: stamped_digest(name, self._execdir) for name in sorted(new)})
        if len(self._configs) > 4 * len(flights) + 1000:  # runs that were handed back leave no result
            self._configs = {key: config for key, config in self._configs.items() if key in flights}
        for request in requests:
            self._configs[request.key] = request.config
            self._listener.call(request)
