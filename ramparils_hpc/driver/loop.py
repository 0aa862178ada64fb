"""The driver: in each turn it tells the tuner the new results, and asks what it wants now.

It also runs in virtual time.
"""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..backends.base import Backend
from ..cache.reuse import Reuse
from ..errors import TuningError
from ..health.controls import Allowance
from ..health.inquiries import Inquiries
from ..health.monitor import Monitor
from ..health.site import Site
from ..health.solver import KnownSolver
from ..history.objective import Objective
from ..pool.pool import Pool
from ..records import CAPPED, CRASHED
from ..scenario.problem import Problem
from ..search.budget import Amount
from ..search.evaluation import Evaluation
from ..search.search import Search, at_once
from ..search.tuner import Tuner
from ..search.want import RESTART, SETTLE, Want
from ..space.model import Config
from ..store.checkpoint import Checkpoint, read_controls, read_solver
from ..target.command import NO_ANSWER
from .background import BackgroundThread
from .dispatch import Dispatcher
from .ledger import Ledger
from .listener import Listener
from .recorder import Recorder
from .restore import recall_controls, restore

SYNC_INTERVAL = 0.5
# A longer gap between two turns means that the driver was frozen, which the budget does not pay for.
LONGEST_TURN = 10.0
LAST_DOUBTS = 3.0  # seconds that inquiries get once the budget's time is spent
SILENT_RUNS = 10  # that exit with 0 and no answer, before that is taken to be how the solver ends
FIRST_GUESS = 10.0  # seconds; stands in for a missing cutoff until the pool has timed some runs
RARELY = 50_000  # new objects between garbage collections


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Makes Python's garbage collector run less often.

    The history has many small objects and no cycles. At its usual pace, the collector takes an eighth of the time.
    """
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
        self, problem: Problem, checkpoint: Checkpoint, backend: Backend, listener: Listener, reuse: Reuse | None = None
    ) -> None:
        self.problem, self.checkpoint, self._listener = problem, checkpoint, listener
        scenario, folder = problem.scenario, checkpoint.folder
        idle_exit = scenario.slurm.idle_exit if scenario.slurm else math.inf
        longest = scenario.cutoff_time if scenario.has_cutoff else FIRST_GUESS
        self.pool = Pool(backend, problem.target, longest, problem.info, idle_exit, listener.log, listener.say)
        self._all_slots = backend.workers * backend.slots
        self._dispatcher = Dispatcher(problem, self.pool, checkpoint, listener, reuse)
        self._thread = BackgroundThread()
        self.ledger = Ledger()
        self.evaluation: Evaluation | None = None  # while there is one, runs are outside the budget
        self.evaluated = 0
        self._restore(self.ledger)
        site = Site(self.pool, lambda: round(self.ledger.elapsed, 3), listener.say)
        allowance = Allowance(scenario, self._all_slots, read_controls(folder))
        inquiries = Inquiries(site, Objective.of(scenario), allowance, KnownSolver(read_solver(folder)))
        recall_controls(folder, problem.space, inquiries)
        inquiries.verified, inquiries.noisy = not inquiries.good.runs, bool(self.search.state.noise)
        self.monitor = Monitor(inquiries, scenario.outage_timeout)
        self._recorder = Recorder(checkpoint, self.ledger, listener, self.monitor, reuse)
        self._outdated = False  # the tuner has seen results that were voided since
        self._turn = self._synced = self._asked = backend.now()

    @property
    def search(self) -> Search[Any]:
        """The search that holds the result."""
        return self.tuner.lead

    def _restore(self, ledger: Ledger) -> None:
        in_background = self.pool.backend.real_time and not self._dispatcher.repeatable
        self.tuner = restore(
            self.problem, self.checkpoint.folder, ledger, self._thread.submit if in_background else at_once
        )
        self.update_budget()

    def _rebuild(self) -> None:
        """Builds the tuner anew from the CSVs, as a resume would. That is how it forgets voided results."""
        self._save()
        self._restore(Ledger())
        recall_controls(self.checkpoint.folder, self.problem.space, self.monitor.inquiries)
        self._outdated = False

    def _save(self) -> None:
        self._recorder.save_steps(self.tuner)
        self.checkpoint.undo_edits()
        self.checkpoint.sync()

    def open(self) -> None:
        """Adopts the workers of an earlier driver, and collects their results."""
        self.pool.open(self.ledger.offsets)
        # A worker that has been running all along has the solver that gave the recorded results.
        self.monitor.inquiries.verified |= bool(self.pool.roster.up)
        self._take_results()
        self._turn = self.pool.backend.now()

    def tune(self, watch: Callable[[], None] = lambda: None) -> None:
        """Runs the tuner to its end. `watch` is called once a turn, and may raise to stop."""
        self._run(lambda: self.tuner, watch)

    def evaluate(self, plan: Callable[[Driver], Evaluation], watch: Callable[[], None] = lambda: None) -> None:
        """Runs an evaluation to its end. `plan` is called again whenever results are voided."""

        def begin() -> Evaluation:
            self.checkpoint.undo_edits()
            self.evaluation = plan(self)
            return self.evaluation

        self._run(begin, watch)

    @_collecting_rarely()
    def _run(self, begin: Callable[[], Tuner | Evaluation], watch: Callable[[], None]) -> None:
        pool, work = self.pool, begin()
        want: Want | None = Want()
        while True:
            self._pass_time(settling=want is SETTLE)
            pool.poll()
            self._take_results()
            watch()
            while not self.monitor.blocks and (self._outdated or want is not SETTLE or self._is_settled()):
                if self._outdated:
                    self.monitor.stop_settling()
                    self._rebuild()
                    work = begin()
                want, self._asked = work.ask(max(1, pool.slots), max(1, pool.capacity)), self._turn
                self._outdated = want is RESTART
                if want is not SETTLE and want is not RESTART:
                    break
            self._recorder.save_steps(self.tuner)
            if self._turn - self._synced >= SYNC_INTERVAL:
                self._synced = self._turn
                self.checkpoint.sync()
            if want is None:
                return
            pool.backend.wait(pool.pause if self._dispatch(want) else 0.001)

    def close(self, *, dismiss: bool) -> None:
        """Ends the work of the pool. Without `dismiss`, the workers go on and wait for the next driver."""
        self._thread.close()
        self.pool.close(dismiss=dismiss)
        self._review()
        self.monitor.stop_settling()
        self._record()
        if self._outdated:
            self._rebuild()
        else:
            self._save()

    def _dispatch(self, want: Want) -> bool:
        """Hands out the wanted runs. Returns whether there is anything to wait for."""
        monitor, held = self.monitor, self.monitor.site.held
        if want is not SETTLE:
            monitor.before_runs()
        if monitor.blocks or (held and self._dispatcher.repeatable):
            monitor.tick()
            self.pool.send(starved=False)
            return True
        runs_left = math.inf if self.evaluation else self.tuner.budget.runs_left
        return self._dispatcher.dispatch(want, held, runs_left) or want is SETTLE

    def _is_settled(self) -> bool:
        """Whether the monitor has no more doubts, or has had its time for them."""
        self.monitor.wants_noise = self._may_prove_noisy and self.tuner.incumbent != self.problem.start
        settled = self.monitor.settle()
        if not settled and self._is_out_of_time and self._turn - self._asked > LAST_DOUBTS:
            self.monitor.stop_settling()
            settled = True
        self._record()
        return settled

    @property
    def _is_out_of_time(self) -> bool:
        return not self.evaluation and self.tuner.budget.is_out_of_time

    @property
    def _may_prove_noisy(self) -> bool:
        return not self.evaluation and self.tuner.may_prove_noisy

    def _pass_time(self, *, settling: bool) -> None:
        """Advances the budget's clock, which stands still while no worker can do runs."""
        now, pool = self.pool.backend.now(), self.pool
        slots = sum(member.slots for member in pool.roster.members.values() if member.host not in pool.paused)
        if not (self.evaluation or self.monitor.blocks or (settling and self._is_out_of_time)):
            self.ledger.pass_time(min(now - self._turn, LONGEST_TURN), slots, self._all_slots)
        self._turn = now

    def update_budget(self) -> None:
        ledger = self.ledger
        running = self.pool.seconds_in_progress() if self.problem.scenario.cpu_budget else 0.0
        total = Amount(ledger.elapsed, ledger.solver_seconds + running, ledger.runs)
        self.tuner.budget.spend(total, ledger.voided_seconds / self._all_slots)

    def _take_results(self) -> None:
        fatal = self._review()
        try:
            self.monitor.tick()
        finally:
            self._record()
        if fatal:
            raise TuningError(fatal)

    def _review(self) -> str:
        """Passes the pool's results to the monitor. Returns the message of one that ends the tuning run."""
        pool, fatal = self.pool, ""
        for key, bound in pool.bounds:
            self.tuner.history.add_progress(key, bound)
        for report in pool.results:
            run = report.run
            if self._recorder.was_voided(run):
                continue
            config = self._dispatcher.config_of(run)
            if run.outcome == CRASHED and run.status.lower() == "abort":
                # No verdict on the configuration, so the run is done again on resuming.
                report = report._replace(run=run._replace(outcome=CAPPED, runtime=0.0, censored=True))
                crash = self._listener.describe_crash(run, config, report.cause)
                fatal = f"The wrapper asked to ABORT the tuning run.\n{crash}" if config else fatal
            elif report.cause.startswith(NO_ANSWER) and self._never_answers(config):
                self.tuner.give_up()
                crash = self._listener.describe_crash(run, config, report.cause)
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
        totals = self.tuner.history.totals
        if totals.succeeded or self.monitor.inquiries.good.runs or self.evaluation:
            return False
        return config == self.problem.start or totals.crashed >= SILENT_RUNS

    def _record(self) -> None:
        """Records what the monitor has found, and tells the tuner."""
        accepted, withdrawn = self._recorder.file(is_evaluating=self.evaluation is not None)
        for run, config in accepted:
            self.tuner.tell(run, config)
            if self.evaluation:
                self.evaluation.tell(run, config)
                self.evaluated += 1
        noise = self.monitor.inquiries.noise.spread if self._may_prove_noisy else 0.0
        if noise:
            self._listener.say(f"The solver is noisy: one run varies by {noise:.0%}. Runs are repeated from now on.")
        if withdrawn or noise:
            self._outdated = True
            if not self.evaluation:
                self.tuner.distrust(noise)
        self.update_budget()
