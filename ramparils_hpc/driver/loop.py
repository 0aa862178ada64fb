"""The driver. It runs the same on real workers and in virtual time."""

import gc
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from ..backends.base import Backend
from ..errors import TuningError
from ..pool.pool import Pool
from ..records import CAPPED, CRASHED, TEST, Incumbent, Run, RunKey
from ..scenario.instances import training_tasks
from ..scenario.problem import Problem
from ..scenario.programs import stamped_digest
from ..search.budget import Amount
from ..search.context import Search
from ..search.state import Event, Reign, State
from ..search.table import Table
from ..search.team import Team
from ..search.want import Request, Step, Want
from ..space.model import Config
from ..store.checkpoint import RUNS, Checkpoint, last_states, read_configs, read_runs, read_trajectory
from ..store.csvlog import START
from .journal import Journal
from .ledger import Ledger
from .reuse import Reuse
from .thinker import Thinker

SYNC_INTERVAL = 0.5
# A longer gap between two turns means that the driver was frozen, which the budget does not pay for.
LONGEST_TURN = 10.0
# Of a longer runs.csv, only this much is taken row by row on resuming, for racing's model to learn from.
REPLAYED_BYTES = 3_000_000
RARELY = 50_000  # new objects between garbage collections


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """The table is many small objects and no cycles. At its usual pace, the collector takes an eighth of the time."""
    young, *older = gc.get_threshold()
    if not 0 < young < RARELY:  # the caller's choice, or another driver's in this process
        yield
        return
    gc.set_threshold(RARELY, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


class Driver:
    def __init__(
        self, problem: Problem, checkpoint: Checkpoint, backend: Backend, journal: Journal, reuse: Reuse | None = None
    ) -> None:
        self._reuse = reuse
        self.problem, self.checkpoint, self.journal = problem, checkpoint, journal
        scenario = problem.scenario
        idle_exit = scenario.slurm.idle_exit if scenario.slurm else math.inf
        self.pool = Pool(
            backend, problem.target, scenario.cutoff_time, problem.info, idle_exit, journal.log, journal.say
        )
        self.ledger = Ledger()
        self.ledger.elapsed, states = last_states(checkpoint.folder, problem.space)
        tasks, start = training_tasks(scenario, problem.train), problem.start
        first = [states.get(repeat) or State(start, start, start, repeat) for repeat in range(scenario.repeats)]
        self.team = Team([Search(scenario, problem.space, start, tasks, state) for state in first])
        self.search = self.team.lead
        self.study: Table | None = None  # while it is set, runs are outside the budget
        self.studied = 0
        self._restore()
        # One slot and a budget in runs: nothing that depends on timing is allowed, so the trajectory is repeatable.
        self._repeatable = backend.workers * backend.slots == 1 and scenario.max_runs is not None
        self.pool.prefetching = not self._repeatable
        # Spare runs cost nothing only if the budget is in wall time.
        self._speculating = backend.workers * backend.slots > 1 and not (scenario.max_runs or scenario.cpu_budget)
        self._thinker = Thinker()
        if backend.real_time and not self._repeatable:
            for search in self.team.searches:
                search.background = self._thinker.submit
        self._configs: dict[RunKey, Config] = {}
        self._turn = self._synced = backend.now()

    def _restore(self) -> None:
        folder, rows = self.checkpoint.folder, read_trajectory(self.checkpoint.folder)
        latest: deque[Run] = deque(maxlen=self.search.memory)
        size, rest = (folder / RUNS).stat().st_size, START
        if size > 2 * REPLAYED_BYTES:
            from .archive import take_in  # pandas is slow to import

            rest = take_in(folder, size - REPLAYED_BYTES * bool(self.search.memory), self.ledger, self.team)
        for run in read_runs(folder, since=rest):
            self.ledger.add(run)
            self.team.observe(run)
            if run.purpose != TEST:
                latest.append(run)
        wanted = {row.config_id for row in rows} | {run.config_id for run in latest}
        configs = read_configs(folder, self.problem.space, wanted)
        for search in self.team.searches:
            search.recent.extend((run, configs[run.config_id]) for run in latest if run.config_id in configs)
            own = (row for row in rows if row.repeat == search.state.repeat and row.config_id in configs)
            search.reigns += [Reign(configs[row.config_id], row.score, row.n_runs) for row in own]
            if search.reigns and search.reigns[-1].config != search.state.incumbent:
                search.commit(incumbent=search.reigns[-1].config)  # the kill came between the two rows
        self.update_budget()

    def open(self) -> None:
        self.pool.open(self.ledger.offsets)
        self._record()
        self._turn = self.pool.backend.now()

    @_collecting_rarely()
    def run(self, step: Step[None], watch: Callable[[], None] = lambda: None) -> None:
        """`watch` is called once a turn, and may raise to stop."""
        pool = self.pool
        while True:
            self._pass_time()
            pool.poll()
            self._record()
            watch()
            self.team.share(max(1, pool.slots), max(1, pool.capacity))
            want = next(step, None)
            self._save_steps()
            if want is None:
                return
            waiting = self._dispatch(want)
            pool.backend.wait(pool.pause if waiting else 0.001)

    def close(self, *, dismiss: bool) -> None:
        self._thinker.close()
        self.pool.close(dismiss=dismiss)
        self._record(closing=True)
        self._save_steps()
        self.checkpoint.sync()

    def _pass_time(self) -> None:
        backend, now = self.pool.backend, self.pool.backend.now()
        slots = sum(member.slots for member in self.pool.roster.members.values())
        if not self.study:
            self.ledger.pass_time(min(now - self._turn, LONGEST_TURN), slots, backend.workers * backend.slots)
        self._turn = now

    def update_budget(self) -> None:
        ledger = self.ledger
        running = self.pool.seconds_in_progress() if self.problem.scenario.cpu_budget else 0.0
        self.search.budget.used = Amount(ledger.elapsed, ledger.solver_seconds + running, ledger.runs)

    def _record(self, *, closing: bool = False) -> None:
        pool, elapsed = self.pool, round(self.ledger.elapsed, 3)
        for key, bound in pool.bounds:
            for search in self.team.searches:
                search.table.raise_bound(key, bound)
        runs, configs, aborted = [], [], None
        for reported, cause in pool.results:
            run = reported._replace(elapsed=elapsed)
            config = self._configs.pop(run.key, None)
            self.journal.result(run, config, cause)
            if run.outcome == CRASHED and run.status.lower() == "abort":
                # No verdict on the configuration, so the run is done again on resuming.
                run = run._replace(outcome=CAPPED, runtime=0.0, censored=True)
                aborted = self.journal.describe_crash(run, config, cause) if config else aborted
            runs.append(run)
            configs.append(config)
        pool.bounds.clear()
        pool.results.clear()
        self.checkpoint.add_runs(runs)
        if self._reuse:
            self._reuse.keep(runs)
        for run, config in zip(runs, configs, strict=True):
            self.ledger.add(run)
            self.team.observe(run, config)
            if self.study:
                self.study.add(run)
                self.studied += 1
        self.ledger.lost, pool.lost = self.ledger.lost + pool.lost, 0
        self.update_budget()
        if aborted and not closing:
            raise TuningError(f"The wrapper asked to ABORT the tuning run.\n{aborted}")

    def _save_steps(self) -> None:
        elapsed, seconds = round(self.ledger.elapsed, 3), round(self.ledger.solver_seconds, 3)
        for search in reversed(self.team.searches):  # the lead's result is the last row
            for item in search.outbox:
                if isinstance(item, Event):
                    self.journal.event(item)
                elif isinstance(item, Reign):
                    self.checkpoint.add_configs([item.config])
                    self.checkpoint.add_incumbent(
                        Incumbent(elapsed, seconds, item.config.id, *item[1:], search.state.repeat)
                    )
                    self.journal.reign(item)
                else:
                    self.checkpoint.add_state(elapsed, item)
            search.outbox.clear()
            search.table.changed.clear()
        if self._turn - self._synced >= SYNC_INTERVAL:
            self._synced = self._turn
            self.checkpoint.sync()

    def _dispatch(self, want: Want) -> bool:
        """Returns whether there is anything to wait for."""
        pool = self.pool
        slots, capacity = pool.slots, pool.capacity
        wanted = list(islice(want.runs, max(1, capacity) + 1))
        listed = {request.key for request in wanted}
        spare = []
        for request in want.spare if self._speculating and len(wanted) < slots else ():
            if request.key not in listed:
                listed.add(request.key)
                spare.append(request)
                if len(listed) == slots:
                    break
        pool.cancel([key for key in pool.flights if key not in listed and not want.keeps(key)])
        starved = len(wanted) > capacity
        if self.problem.scenario.max_runs and not self.study:
            allowed = max(0, self.problem.scenario.max_runs - self.ledger.runs - len(pool.flights))
            wanted = [request for request in wanted if request.key not in pool.flights][:allowed]
        if self._repeatable:
            wanted = [request._replace(cap=None) for request in wanted]
        answered = self._answer_from_cache(wanted + spare)
        if answered:
            wanted, spare = ([request for request in part if request.key not in answered] for part in (wanted, spare))
        self._note_starts(pool.assign(wanted, spare))
        pool.send(starved=starved and not answered)
        return bool(listed) and not answered

    def _answer_from_cache(self, requests: list[Request]) -> set[RunKey]:
        if not self._reuse:
            return set()
        hits = []
        for request in requests:
            if request.key not in self.pool.flights and (run := self._reuse.look_up(request)):
                self.pool.results.append((run, ""))
                hits.append(request)
        self._note_starts(hits)
        return {request.key for request in hits}

    def _note_starts(self, requests: list[Request]) -> None:
        """A configuration is on disk before any worker can report a result under its id."""
        if not requests:
            return
        checkpoint = self.checkpoint
        checkpoint.add_configs([request.config for request in requests])
        if self.pool.backend.polled:
            checkpoint.sync_configs()
        if new := {request.key.instance for request in requests if request.key.instance not in checkpoint.digests}:
            checkpoint.add_digests({name: stamped_digest(name, self.problem.execdir) for name in sorted(new)})
        if len(self._configs) > 4 * len(self.pool.flights) + 1000:  # runs that were handed back leave no result
            self._configs = {key: config for key, config in self._configs.items() if key in self.pool.flights}
        for request in requests:
            self._configs[request.key] = request.config
            self.journal.call(request)
