"""Process trees, read straight from /proc: a full scan per run would cost more than a short run does."""

import ctypes
import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

RUN_VARIABLE = "RAMPARILS_RUN"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_TICKS, _PAGE = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")


def adopt_orphans() -> None:
    """Descendants that lose their parent become children of this process, however they detached."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)


def _read(path: str) -> bytes:
    """The content of a process's file in /proc. Empty for a process that has ended."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError, ProcessLookupError, PermissionError:
        return b""


def own_children() -> list[int]:
    return [int(pid) for pid in _read("/proc/thread-self/children").split()]


def family(roots: Iterable[int]) -> list[int]:
    """The processes and all their descendants."""
    pids = list(roots)
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                pids += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
    return pids


def _stat(path: str) -> list[bytes]:
    """The fields from the state on, as proc(5) lists them."""
    return _read(path).rpartition(b")")[2].split()


def usage(pids: Iterable[int]) -> tuple[float, float]:
    """CPU seconds, with those of children already reaped, and resident megabytes."""
    seconds, pages = 0.0, 0
    for pid in pids:
        if fields := _stat(f"/proc/{pid}/stat"):
            own = (int(fields[11]) + int(fields[12])) / _TICKS
            with suppress(OSError):
                own = time.clock_gettime(~pid << 3 | 2)  # the clock of clock_getcpuclockid(3), finer than a tick
            seconds += own + (int(fields[13]) + int(fields[14])) / _TICKS
            pages += int(fields[21])
    return seconds, pages * _PAGE / 2**20


def ready_threads(pids: Iterable[int], enough: int) -> int:
    """How many threads are running or waiting for a CPU. Counting stops at `enough`."""
    ready = 0
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                ready += _stat(f"/proc/{pid}/task/{thread}/stat")[:1] == [b"R"]
                if ready == enough:
                    return ready
    return ready


def run_mark(pid: int) -> bytes:
    """Which run started the process, as its environment tells."""
    return (b"\0" + _read(f"/proc/{pid}/environ")).partition(f"\0{RUN_VARIABLE}=".encode())[2].partition(b"\0")[0]


def kill(pids: Iterable[int], number: int = signal.SIGKILL) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def kill_descendants() -> None:
    """Kills all descendants of this process, and returns once none is left.

    One that forks while it is killed leaves its child to us, for the next pass.
    """
    with suppress(ChildProcessError):
        while True:
            kill(family(own_children()))
            os.wait()
