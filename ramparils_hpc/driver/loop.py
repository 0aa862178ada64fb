"""The driver. It runs the same on real workers and in virtual time."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from ..backends.base import Backend
from ..errors import TuningError
from ..health.controls import Allowance
from ..health.inquiries import Inquiries
from ..health.monitor import Monitor
from ..health.site import Site
from ..health.solver import KnownSolver
from ..pool.member import Report
from ..pool.pool import Pool
from ..records import CAPPED, CRASHED, NO_SEED, Incumbent, RunKey
from ..scenario.instances import training_tasks
from ..scenario.problem import Problem
from ..scenario.programs import stamped_digest
from ..search.budget import Amount
from ..search.objective import Objective
from ..search.state import BROKEN, SEARCH, Event, Reign
from ..search.table import Table
from ..search.want import RESTART, SETTLE, Request, Step, Want
from ..space.model import Config
from ..store.checkpoint import Checkpoint, read_controls, read_solver
from ..worker.command import NO_ANSWER
from .journal import Journal
from .ledger import Ledger
from .recorder import Recorder
from .restore import recall_controls, restore
from .reuse import Reuse
from .thinker import Thinker

SYNC_INTERVAL = 0.5
# A longer gap between two turns means that the driver was frozen, which the budget does not pay for.
LONGEST_TURN = 10.0
LAST_DOUBTS = 3.0  # seconds that inquiries get once the budget's time is spent
SILENT_RUNS = 10
MOST_REFUND = 0.25  # of tuner_timeout, for the time that voided results took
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
        scenario, folder = problem.scenario, checkpoint.folder
        idle_exit = scenario.slurm.idle_exit if scenario.slurm else math.inf
        self.pool = Pool(
            backend, problem.target, scenario.cutoff_time, problem.info, idle_exit, journal.log, journal.say
        )
        self.ledger = Ledger()
        self.study: Table | None = None  # while it is set, runs are outside the budget
        self.studied = 0
        self._all_slots = backend.workers * backend.slots
        # One slot and a budget in runs: nothing that depends on timing is allowed, so the trajectory is repeatable.
        self._repeatable = self._all_slots == 1 and scenario.max_runs is not None
        self.pool.prefetching = not self._repeatable
        # Spare runs cost nothing only if the budget is in wall time.
        self._speculating = self._all_slots > 1 and not (scenario.max_runs or scenario.cpu_budget)
        self._thinker = Thinker()
        self._tasks = training_tasks(scenario, problem.train)
        self._load(self.ledger)
        site = Site(self.pool, lambda: round(self.ledger.elapsed, 3), journal.say)
        allowance, solver = (
            Allowance(scenario, self._all_slots, read_controls(folder)),
            KnownSolver(read_solver(folder)),
        )
        inquiries = Inquiries(site, Objective.of(scenario), allowance, solver)
        recall_controls(folder, problem.space, inquiries)
        inquiries.verified, inquiries.noisy = not inquiries.good.runs, bool(self.search.state.noise)
        self.monitor = Monitor(inquiries, scenario.outage_timeout)
        self._recorder = Recorder(checkpoint, self.ledger, journal, self.monitor, reuse)
        self._configs: dict[RunKey, Config] = {}
        self._outdated = False  # the search has seen results that were voided since
        self._turn = self._synced = self._settling_since = backend.now()

    def _load(self, ledger: Ledger) -> None:
        """Builds the searches from the CSVs."""
        self.team = restore(self.problem, self._tasks, self.checkpoint.folder, ledger)
        self.search = self.team.lead
        if self.pool.backend.real_time and not self._repeatable:
            for search in self.team.searches:
                search.background = self._thinker.submit
        self.update_budget()

    def _reload(self) -> None:
        """Goes on as a resumed run would, which is how the search forgets voided results."""
        self._save_steps()
        self.checkpoint.undo_edits()
        self.checkpoint.sync()
        self._load(Ledger())
        recall_controls(self.checkpoint.folder, self.problem.space, self.monitor.inquiries)
        self._outdated = False

    def open(self) -> None:
        self.pool.open(self.ledger.offsets)
        # A worker that has been running all along has the solver that gave the recorded results.
        self.monitor.inquiries.verified |= bool(self.pool.roster.up)
        self._record()
        self._turn = self.pool.backend.now()

    @_collecting_rarely()
    def run(self, work: Callable[["Driver"], Step[None]], watch: Callable[[], None] = lambda: None) -> None:
        """`work` is called again whenever results are voided. `watch` is called once a turn, and may raise to stop."""
        pool, step = self.pool, work(self)
        want: Want | None = Want()
        while True:
            self._pass_time(settling=want is SETTLE)
            pool.poll()
            self._record()
            watch()
            while not self.monitor.blocks and (self._outdated or want is not SETTLE or self._is_settled()):
                if self._outdated:
                    self.monitor.stop_settling()
                    self._reload()
                    step = work(self)
                self.team.share(max(1, pool.slots), max(1, pool.capacity))
                want, self._settling_since = next(step, None), self._turn
                self._outdated = want is RESTART
                for search in self.team.searches:
                    search.table.changed.clear()
                if want is not SETTLE and want is not RESTART:
                    break
            self._save_steps()
            if want is None:
                return
            pool.backend.wait(pool.pause if self._dispatch(want) else 0.001)

    def _is_settled(self) -> bool:
        self.monitor.wants_noise = self._may_prove_noisy and self.search.state.incumbent != self.search.start
        settled = self.monitor.settle()
        if not settled and self._is_out_of_time and self._turn - self._settling_since > LAST_DOUBTS:
            self.monitor.stop_settling()
            settled = True
        self._file()
        return settled

    @property
    def _is_out_of_time(self) -> bool:
        used, limit = self.search.budget.used, self.search.budget.limit
        return not self.study and (used.seconds >= limit.seconds or used.solver_seconds >= limit.solver_seconds)

    @property
    def _may_prove_noisy(self) -> bool:
        return not (self.study or self.search.state.noise) and self._tasks[0].seed == NO_SEED

    def close(self, *, dismiss: bool) -> None:
        self._thinker.close()
        self.pool.close(dismiss=dismiss)
        self._review()
        self.monitor.stop_settling()
        self._file()
        self._save_steps()
        self.checkpoint.undo_edits()
        self.checkpoint.sync()
        if self._outdated:
            self._reload()

    def _pass_time(self, *, settling: bool) -> None:
        """The clock stands while no worker can do runs."""
        now = self.pool.backend.now()
        slots = sum(member.slots for member in self.pool.roster.members.values() if member.host not in self.pool.paused)
        if not (self.study or self.monitor.blocks or (settling and self._is_out_of_time)):
            self.ledger.pass_time(min(now - self._turn, LONGEST_TURN), slots, self._all_slots)
        self._turn = now

    def update_budget(self) -> None:
        ledger, scenario = self.ledger, self.problem.scenario
        running = self.pool.seconds_in_progress() if scenario.cpu_budget else 0.0
        refund = ledger.voided_seconds and min(
            ledger.voided_seconds / self._all_slots, MOST_REFUND * (scenario.tuner_timeout or 0)
        )
        self.search.budget.used = Amount(ledger.elapsed - refund, ledger.solver_seconds + running, ledger.runs)

    def _record(self) -> None:
        fatal = self._review()
        try:
            self.monitor.tick()
        finally:
            self._file()
        if fatal:
            raise TuningError(fatal)

    def _review(self) -> str:
        """Passes the pool's results to the monitor. Returns the message of one that ends the tuning run."""
        pool, fatal = self.pool, ""
        for key, bound in pool.bounds:
            for search in self.team.searches:
                search.table.raise_bound(key, bound)
        for report in pool.results:
            run = report.run
            if self._recorder.was_voided(run):
                continue
            config = self._configs.pop(run.key, None)
            if run.outcome == CRASHED and run.status.lower() == "abort":
                # No verdict on the configuration, so the run is done again on resuming.
                report = report._replace(run=run._replace(outcome=CAPPED, runtime=0.0, censored=True))
                crash = self.journal.describe_crash(run, config, report.cause)
                fatal = f"The wrapper asked to ABORT the tuning run.\n{crash}" if config else fatal
            elif report.cause.startswith(NO_ANSWER) and self._never_answers(config):
                self.search.commit(stage=BROKEN)
                crash = self.journal.describe_crash(run, config, report.cause)
                fatal = f"There is no telling whether the solver solved.\n{crash}"
            self.monitor.review(report, config)
        reason = "it was killed, as when memory runs out, and is tried again with no neighbours"
        self.monitor.site.findings.voided += [(self.monitor.inquiries.stamped(run), reason) for run in pool.crowded]
        for items in (pool.bounds, pool.results, pool.crowded):
            items.clear()
        self.ledger.lost, pool.lost = self.ledger.lost + pool.lost, 0
        return fatal

    def _never_answers(self, config: Config | None) -> bool:
        """Whether a run that ended with no answer shows how the solver ends, and not just a bad configuration."""
        search = self.search
        if search.valid or self.monitor.inquiries.good.runs or self.study:
            return False
        return config == search.start or search.crashed >= SILENT_RUNS

    def _file(self) -> None:
        """Records what the monitor has found, and tells the search."""
        accepted, withdrawn = self._recorder.file(in_study=self.study is not None)
        for run, config in accepted:
            self.team.observe(run, config)
            if self.study:
                self.study.add(run)
                self.studied += 1
        noise = self.monitor.inquiries.noisy and self._may_prove_noisy and self.monitor.inquiries.noise.spread
        if noise:
            self.journal.say(f"The solver is noisy: one run varies by {noise:.0%}. Runs are repeated from now on.")
        self._outdated |= bool(withdrawn or noise)
        for search in self.team.searches if (withdrawn or noise) and not self.study else ():
            search.commit(noise=noise or search.state.noise, rematch=search.state.stage == SEARCH)
        self.update_budget()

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
        if self._turn - self._synced >= SYNC_INTERVAL:
            self._synced = self._turn
            self.checkpoint.sync()

    def _dispatch(self, want: Want) -> bool:
        """Returns whether there is anything to wait for."""
        pool, held = self.pool, self.monitor.site.held
        if want is not SETTLE:
            self.monitor.before_runs()
        if self.monitor.blocks or (held and self._repeatable):
            self.monitor.tick()
            pool.send(starved=False)
            return True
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
        if held:
            wanted, spare = ([request for request in part if request.key not in held] for part in (wanted, spare))
        if self.problem.scenario.max_runs and not self.study:
            allowed = max(0, self.problem.scenario.max_runs - self.ledger.runs - len(pool.flights) - len(held))
            wanted = [request for request in wanted if request.key not in pool.flights][:allowed]
        if self._repeatable:
            wanted = [request._replace(cap=None) for request in wanted]
        if self._reuse:
            to_run, urgent = self._answer_from_cache(self._reuse, wanted + spare), {request.key for request in wanted}
            wanted, spare = ([r for r in to_run if (r.key in urgent) == is_urgent] for is_urgent in (True, False))
        answered = bool(pool.results)
        self._note_starts(pool.assign(wanted, spare))
        pool.send(starved=starved and not answered)
        return (bool(listed) or want is SETTLE) and not answered

    def _answer_from_cache(self, reuse: Reuse, requests: list[Request]) -> list[Request]:
        """Returns those that have to be run."""
        hits, to_run = reuse.answer(requests, self.pool.flights)
        self.pool.results += [Report(run) for _, run in hits]
        self._note_starts([request for request, _ in hits])
        return to_run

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
