"""`status` and `stop`: dealing with a run from outside its driver, on any node."""

import sys
import time
from collections.abc import Iterator

lazy from rich.live import Live

from ..backends.files import log_tail
from ..backends.slurm import commands, driver_job
from ..backends.slurm.backend import STEADY_QUERY, cancel_workers
from ..display import wording
from ..display.progress import panel
from ..errors import TuningError
from ..store.directory import CONTROL, INCUMBENT, STATUS, WORKERS, RunDirectory
from ..store.lock import holders
from ..store.status import FAILED, INTERRUPTED, PENDING, RUNNING, Snapshot

# A heartbeat this old is a dead driver's, even by a clock that is somewhat off.
DEAD_AFTER = 90.0
WATCH_INTERVAL, STOP_PATIENCE = 2.0, 90.0


def _has_driver(directory: RunDirectory, now: Snapshot) -> bool:
    conditions = set(holders(directory.path).values())
    return "alive" in conditions or ("unknown" in conditions and time.time() - now.updated < DEAD_AFTER)


def observe(directory: RunDirectory) -> Iterator[Snapshot]:
    """Yields the run's current status, again and again.

    It writes nothing, and asks Slurm only about a driver that is not running.
    """
    directory.manifest()
    job, asked = None, -STEADY_QUERY
    while True:
        now = Snapshot.read(directory.path / STATUS)
        if now.state in (PENDING, RUNNING):
            if _has_driver(directory, now):
                asked = -STEADY_QUERY
            elif (again := Snapshot.read(directory.path / STATUS)) != now:
                now = again  # the driver ended just now
            else:
                if time.monotonic() - asked >= STEADY_QUERY:
                    job, asked = driver_job.find(directory), time.monotonic()
                _explain_absence(directory, now, job)
        yield now


def _explain_absence(directory: RunDirectory, now: Snapshot, job: driver_job.Queued | None) -> None:
    output, awaited = directory.path / driver_job.OUTPUT, now.state == PENDING
    now.slots_busy = 0
    if job and job.is_live:
        reason = "" if job.reason == "None" else f" (reason: {job.reason})"
        doing = f"is queued{reason}" if job.state == "PENDING" else "is starting or being requeued"
        now.state, now.message = PENDING, f"The driver's job {job.id} {doing}."
    elif awaited and output.exists() and (job.state == "FAILED" if job else output.stat().st_mtime > now.updated + 60):
        now.state, now.message = FAILED, f"The driver's job ended before the driver started. {log_tail(output)}"
    else:
        now.state, now.workers_running, now.workers_pending = INTERRUPTED, 0, 0
        now.message = (
            "The driver is gone, and these figures are its last. `resume` or `submit` goes on, with no run lost."
        )


def describe(now: Snapshot) -> str:
    rows = [("State", f"{now.state}{'. ' + now.message if now.message else ''}"), *wording.rows(now)]
    if len(now.cpu_models) > 1:
        rows.append(("CPUs", f"a mix: {'; '.join(now.cpu_models)}"))
    return wording.aligned(rows)


def watch(directory: RunDirectory, *, as_json: bool) -> None:
    """Shows the run's status until it has no driver and expects none."""
    with Live(auto_refresh=False, transient=True, redirect_stdout=False) as live:
        for now in observe(directory):
            over = now.state not in (PENDING, RUNNING)
            if sys.stdout.isatty() and not (as_json or over):
                live.update(panel(now), refresh=True)
            else:
                live.stop()
                print(now.to_json(indent=None) if as_json else describe(now) + "\n", flush=True)
            if over:
                return
            time.sleep(WATCH_INTERVAL)


def stop(directory: RunDirectory) -> str:
    directory.manifest()
    status, give_up = directory.path / STATUS, time.monotonic() + STOP_PATIENCE
    asked = False
    while _has_driver(directory, Snapshot.read(status)):
        if time.monotonic() > give_up:
            raise TuningError(f"The driver of {directory.name} does not answer. End its process, or scancel its job.")
        # Again each time, since a driver that is only starting clears an old request.
        with (directory.path / CONTROL).open("r+" if (directory.path / CONTROL).exists() else "w") as control:
            control.write("s")
        asked = True
        time.sleep(0.3)
    # It may have been requeued or killed before it saw the request.
    obeyed = asked and Snapshot.read(status).state not in (PENDING, RUNNING)
    job = driver_job.find(directory)
    job = job if job and job.is_live else None
    if job and (job.state == "PENDING" or not obeyed):
        job.jobs.cancel(job.id).finish()
    workers = commands.Jobs(directory.job_name(), driver_job.cluster(directory.scenario()))
    if not obeyed and any((directory.path / WORKERS).glob("*/jobs.json")) and not cancel_workers(workers):
        raise TuningError(f"Slurm has not confirmed that the workers ended. Try: scancel --name={workers.name}")
    if not (asked or job):
        return f"{directory.name} has no driver, and no worker is left."
    best = f" The best so far is in {directory.name}/{INCUMBENT}." * (directory.path / INCUMBENT).exists()
    return f"Stopped.{best} `resume` or `submit` goes on."
