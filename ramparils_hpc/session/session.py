"""One driver process's time with a run directory, from taking the lock to letting it go."""

import errno
import os
import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from ..backends import files
from ..backends.slurm import driver_job
from ..backends.slurm.driver_job import Fate
from ..backends.slurm.options import check_cluster, worker_options
from ..cache.reuse import open_cache
from ..display.journal import Journal
from ..display.progress import Progress
from ..driver.loop import Driver
from ..errors import Interrupted, Superseded, TuningError
from ..search.state import BROKEN
from ..store import status
from ..store.checkpoint import Checkpoint
from ..store.directory import CONTROL, INCUMBENT, LOG, STATUS, WORKERS, RunDirectory
from ..store.files import write_text
from ..store.lock import DriverLock
from ..store.status import Snapshot
from ..units import count
from ..worker.node import job_id
from . import result, signals
from .backend import make_backend
from .evaluations import Plan, held_out_test
from .heartbeat import snapshot_of
from .intake import Resume, Start

LOOK, HEARTBEAT, POLLS_PER_BEAT = 0.5, 2.0, 6
Say = Callable[[str], None]


class _Stopped(Exception):
    """The user has ended the run with `ramparils-hpc stop`."""


def drive(
    directory: RunDirectory, intake: Start | Resume, plan: Plan | None = None, *, embedded: bool = False
) -> result.Result:
    """A driver `embedded` in the user's program is quiet, and leaves the batch job around it alone.

    With a `plan`, it carries out that evaluation and does no tuning.
    """
    problem = intake.preview(directory)
    slurm = problem.scenario.slurm
    if slurm and (plan or Snapshot.read(directory.path / STATUS).state != status.FINISHED):
        check_cluster(problem, directory.path, worker_options(problem.scenario, slurm))
    with ExitStack() as stack:
        stack.enter_context(explaining_storage(directory))
        progress = stack.enter_context(closing(Progress(quiet=embedded)))
        caught = stack.enter_context(signals.catching(survive_hangup=slurm is not None))
        lock = stack.enter_context(claim(directory, progress, caught))
        problem = intake.apply(directory)
        lock.verify()
        checkpoint = stack.enter_context(closing(Checkpoint(directory.path, problem.space, fence=lock.contested)))
        lock.verify()  # so the files just opened are not a successor's
        journal = stack.enter_context(Journal(problem, directory.path / LOG, progress.print))
        say = journal.log if embedded else journal.say
        for note in problem.notes:
            journal.say(note)
        backend = make_backend(problem.scenario, directory.path / WORKERS, directory.job_name(), say)
        driver = Driver(problem, checkpoint, backend, journal, stack.enter_context(open_cache(problem)))
        journal.clock = lambda: driver.ledger.elapsed
        driver.monitor.is_attended = not (problem.scenario.slurm or "SLURM_JOB_ID" in os.environ)
        owns_job = not (embedded or plan) and "SLURM_JOB_ID" in os.environ
        if owns_job:
            driver_job.remember(directory, job_id(), os.environ.get("SLURM_JOB_NAME", ""))
        return Session(directory, driver, journal, lock, progress, caught, owns_job).run(say, plan)


def claim(directory: RunDirectory, progress: Progress, caught: list[int]) -> DriverLock:
    told: list[str] = []

    def waiting(text: str) -> None:
        if caught:
            raise Interrupted("Stopped while waiting for the lock.", caught[0])
        if not told:
            told.append(text)
            progress.print(text)

    directory.make()
    return DriverLock(directory.path, lambda: Snapshot.read(directory.path / STATUS).updated, waiting)


@contextmanager
def explaining_storage(directory: RunDirectory) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "The disk or the quota is full. Free some space" if full else "Put that right"
        raise TuningError(
            f"{error.filename or directory.name}: {error.strerror}. {remedy}, then {_go_on(directory)}"
        ) from None


def _go_on(directory: RunDirectory) -> str:
    verb = "submit" if "SLURM_JOB_ID" in os.environ else "resume"
    return f"go on with: ramparils-hpc {verb} {shlex.quote(directory.name)}"


class Session:
    def __init__(
        self,
        directory: RunDirectory,
        driver: Driver,
        journal: Journal,
        lock: DriverLock,
        progress: Progress,
        caught: list[int],
        owns_job: bool,
    ) -> None:
        self._directory, self._driver, self._lock = directory, driver, lock
        self._journal = journal
        self._progress, self._caught, self._owns_job = progress, caught, owns_job
        self._next_look = self._next_beat = 0.0
        # The file of a finished run may hold the start, if the winner has failed its test.
        self._published = driver.tuner.incumbent.id if driver.tuner.is_finished else ""
        self._workers = (0, 0)
        before, ledger = Snapshot.read(directory.path / STATUS), driver.ledger
        ledger.elapsed = max(ledger.elapsed, before.elapsed)
        ledger.slot_seconds = max(before.slot_seconds, ledger.busy_seconds)
        ledger.asked_seconds = max(before.asked_seconds, ledger.slot_seconds)
        ledger.lost, ledger.cpu_models = before.lost_runs, set(before.cpu_models)
        driver.pool.backend.placement.dropped |= before.dropped_nodes
        driver.checkpoint.before_restoring = self._before_restoring
        driver.update_budget()

    def run(self, say: Say, plan: Plan | None) -> result.Result:
        driver, directory = self._driver, self._directory
        (directory.path / CONTROL).write_text("-")
        try:
            searching = not (plan or driver.tuner.is_finished)
            if searching:
                problem, verb = driver.problem, "Resuming" if driver.ledger.runs else "Tuning"
                sizes = count(len(problem.space.parameters), "parameter"), count(len(problem.train.names), "instance")
                say(f"{verb} {sizes[0]} on {sizes[1]}, in {directory.name}, at {time.strftime('%F %T')}")
            self._publish(status.RUNNING)
            driver.open()
            if searching:
                driver.tune(self._watch)
            self._check_outcome()
            driver.evaluate(plan or held_out_test, self._watch)
            self._lock.verify()
        except Superseded:
            driver.pool.roster.close(cancel=False)
            raise
        except _Stopped:
            return self._conclude(status.INTERRUPTED, "It was stopped on request.", advise=False)
        except Interrupted as stop:
            self._hand_over(stop)
            raise
        except BaseException as error:
            with suppress(OSError):
                self._end(status.FAILED, str(error), dismiss=True)
            raise
        return self._conclude(status.FINISHED if driver.tuner.is_finished else status.INTERRUPTED, advise=not plan)

    def _watch(self) -> None:
        now, pool = time.monotonic(), self._driver.pool
        workers = len(pool.roster.members), pool.slots
        if now >= self._next_beat or self._caught or (now >= self._next_look and workers != self._workers):
            # Long runs slow the heartbeat as they slow the polling, to spare the file server.
            self._next_beat = now + max(HEARTBEAT, POLLS_PER_BEAT * pool.interval * bool(pool.slots))
            self._next_look, self._workers = now + LOOK, workers
            self._beat()
        elif self._progress.is_live and now >= self._next_look:
            self._next_look = now + LOOK
            self._progress.update(snapshot_of(self._driver, status.RUNNING))

    def _beat(self) -> None:
        self._lock.verify()
        if self._caught:
            name = signal.Signals(self._caught[0]).name
            raise Interrupted(f"Stopped by {name}. Nothing is lost; {_go_on(self._directory)}", self._caught[0])
        self._progress.update(self._publish(status.RUNNING))
        with suppress(FileNotFoundError):
            if (self._directory.path / CONTROL).read_text().startswith("s"):
                raise _Stopped

    def _before_restoring(self, name: str) -> None:
        self._lock.verify()  # a successor replaces the files too
        self._journal.say(
            f"{name} was saved over or removed while the run was writing to it, and has been put back. "
            f"Any edited version is in {name}.edited."
        )

    def _check_outcome(self) -> None:
        search, crash = self._driver.search, self._journal.first_crash
        totals = self._driver.tuner.history.totals
        if search.state.stage == BROKEN:
            hosts = ", ".join(self._driver.monitor.site.hosts)
            where = f", on {hosts}" if self._driver.problem.scenario.slurm else ""
            raise TuningError(f"No run was solved: all of them crashed{where}. Put this right and run again.\n{crash}")
        if not totals.succeeded:
            what = "gave a valid quality" if search.results.objective.quality else "was solved"
            remedy = "Raise cutoff_time, or use easier instances." if totals.finished else "Raise the budget."
            sample = f"{self._journal.first_unsolved}\n{crash}".strip()
            raise TuningError(f"No run {what}, so there is no best configuration. {remedy}\n{sample}".strip())

    def _publish(self, state: str, message: str = "") -> Snapshot:
        now, best = snapshot_of(self._driver, state), self._driver.search.state.incumbent
        now.message = message
        if best.id != self._published:
            write_text(self._directory.path / INCUMBENT, result.as_yaml(best.values), durable=False)
            self._published = best.id
        now.write(self._directory.path / STATUS)
        return now

    def _end(self, state: str, message: str = "", *, dismiss: bool) -> None:
        self._close(message, dismiss=dismiss)
        self._publish(state, message)

    def _close(self, message: str, *, dismiss: bool) -> None:
        self._progress.close()
        self._driver.close(dismiss=dismiss)
        for name in self._driver.pool.roster.retired:
            files.discard_mailbox(self._directory.path / WORKERS, name)
        if message:
            self._journal.keep(message)

    def _conclude(self, state: str, message: str = "", *, advise: bool) -> result.Result:
        """The result is in its file before the status says that the run is over."""
        self._close(message, dismiss=True)
        now, path = snapshot_of(self._driver, state), self._directory.path
        outcome = result.conclude(self._driver, self._journal, now, path, advise=advise)
        write_text(path / INCUMBENT, result.as_yaml(outcome.values), durable=False)
        self._published = self._driver.tuner.incumbent.id
        self._journal.keep(outcome.summary)
        self._publish(state, message)
        return outcome

    def _hand_over(self, stop: Interrupted) -> None:
        """Leaves the workers running, for a driver that Slurm will start again."""
        self._driver.checkpoint.sync()
        job = driver_job.OwnJob(stop.signal) if self._owns_job else None
        if job is None or job.fate in (Fate.ENDS, Fate.UNKNOWN):
            self._end(status.INTERRUPTED, str(stop), dismiss=job is None or job.fate == Fate.ENDS)
            return
        self._end(status.PENDING, dismiss=not self._driver.problem.scenario.slurm)
        try:
            sequel = job.carry_on(self._directory, self._driver.problem.scenario)
        except TuningError as error:
            self._end(status.INTERRUPTED, str(error), dismiss=True)
            raise Interrupted(f"{error}\n{stop}", stop.signal) from None
        self._journal.log(sequel)
        raise Interrupted(f"Stopped by {signal.Signals(stop.signal).name}. {sequel}", stop.signal)
