"""Starts a worker as two processes, so that if either is killed the other ends the solvers."""

import math
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .. import mailbox
from ..messages import Died
from . import tree
from .serve import Worker

JOB_START_VARIABLE = "RAMPARILS_JOB_START"
# Python puts the current folder on its path. Starting here keeps a user's `random.py` out of it.
HOME = Path(__file__).parents[2]
_ENDING = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def command(stem: Path, slots: int, lifetime: float = math.inf) -> list[str]:
    """The command that starts a worker. An endless lifetime means one that is attached to its driver by pipes."""
    return [sys.executable, "-m", "ramparils_hpc.worker", str(stem), str(slots), str(lifetime)]


def become_worker(stem: Path, slots: int, lifetime: float) -> NoReturn:
    """Replaces submitit's process by a worker.

    The exec sheds submitit's imports, and its signal handlers, which would requeue the job.
    """
    os.chdir(HOME)
    os.execv(sys.executable, command(stem, slots, lifetime))


def allow_open_files() -> None:
    """Raises the limit on open files. Each slot and each worker takes some, and the usual soft limit is 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2**14)), hard))


def main(stem: Path, slots: int, lifetime: float) -> int:
    out = os.open(stem.with_suffix(".out"), os.O_WRONLY | os.O_APPEND)
    if mailbox.Reader(stem.with_suffix(".out"), len(mailbox.UNUSED)).read():
        print("This job was restarted, and its driver has replaced it.", file=sys.stderr)
        return 0
    used = time.time() - float(os.environ.get(JOB_START_VARIABLE, time.time()))
    deadline = time.monotonic() + lifetime - used
    scratch = Path(tempfile.mkdtemp(prefix="ramparils-", dir=os.environ.get("SLURM_TMPDIR")))
    if slots > 256:
        allow_open_files()
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING)
    tree.adopt_orphans()
    guardian = os.getpid()
    try:
        if child := os.fork():
            return _guard(child, out)
        os.setpgid(0, 0)
        tree.adopt_orphans()
        tree.end_with_parent()
        worker = Worker(stem, out, slots, deadline, scratch, attached=lifetime == math.inf)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING)
        if os.getppid() == guardian:
            worker.serve()
        return 0
    except OSError as error:
        print(f"The worker cannot go on: {error}", file=sys.stderr)
        return 1
    finally:
        tree.kill_descendants()
        shutil.rmtree(scratch, ignore_errors=True)


def _guard(child: int, out: int) -> int:
    def forward(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for number in _ENDING:
        signal.signal(number, forward)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING)
    if code:
        tree.kill_descendants()
        cause = f"it was killed by signal {-code}" if code < 0 else f"it exited with status {code}"
        mailbox.append(out, b"!\n" + mailbox.encode([Died(cause)]), sync=True)
    return 1 if code else 0
