"""What a worker finds out about the machine and the job that it is in."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..messages import Node


def job_id() -> str:
    """The id of the Slurm job around this process.

    For an array task it names the task, since one task has the same plain id as the whole array.
    """
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        return "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(os.environ)
    return os.environ.get("SLURM_JOB_ID", "")


def describe(slots: int) -> Node:
    model = re.search(r"^model name\s*:\s*(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    host = os.environ.get("SLURMD_NODENAME") or os.uname().nodename
    return Node(host, job_id(), model[1] if model else os.uname().machine, slots)


def oom_kills() -> int:
    """How many processes of this memory cgroup the kernel has killed for memory. Slurm gives each job its own.

    Without a memory cgroup, it is the count for the whole machine.
    """
    for path in _oom_counters():
        with suppress(OSError):
            if counter := re.search(r"^oom_kill (\d+)", Path(path).read_text(), re.MULTILINE):
                return int(counter[1])
    return 0


def _oom_counters() -> Iterator[str]:
    """The files that may hold the count: that of a cgroup of version 1, of version 2, and of the machine."""
    with suppress(OSError):
        groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        if "memory" in groups:
            yield f"/sys/fs/cgroup/memory{groups['memory']}/memory.oom_control"
        if "" in groups:
            yield f"/sys/fs/cgroup{groups['']}/memory.events"
    yield "/proc/vmstat"


def cpu_sets(slots: int) -> list[set[int]]:
    """Each slot's own CPUs. None unless Slurm confines the job, or several jobs would crowd the same CPUs."""
    cpus = sorted(os.sched_getaffinity(0), key=_core)
    if not slots <= len(cpus) <= int(os.environ.get("SLURM_CPUS_ON_NODE", 0)):
        return []
    share = len(cpus) // slots
    return [set(cpus[slot * share : (slot + 1) * share]) for slot in range(slots)]


def _core(cpu: int) -> tuple[str, int]:
    """A sort key that puts the hardware threads of one core together."""
    with suppress(OSError):
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text(), cpu
    return "", cpu
