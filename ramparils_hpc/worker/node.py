"""What a worker finds out about the machine and the job that it is in."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Node(NamedTuple):
    host: str
    job_id: str
    cpu_model: str
    slots: int


def describe(slots: int) -> Node:
    env = os.environ
    job = env.get("SLURM_JOB_ID", "")
    if "SLURM_ARRAY_TASK_ID" in env:
        job = f"{env['SLURM_ARRAY_JOB_ID']}_{env['SLURM_ARRAY_TASK_ID']}"
    model = re.search(r"^model name\s*:\s*(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return Node(
        env.get("SLURMD_NODENAME") or os.uname().nodename, job, model[1] if model else os.uname().machine, slots
    )


def cpu_sets(slots: int) -> list[set[int]]:
    """Each slot's own CPUs. None unless Slurm confines the job, or several jobs would crowd the same CPUs."""
    cpus = sorted(os.sched_getaffinity(0), key=_core)
    if not slots <= len(cpus) <= int(os.environ.get("SLURM_CPUS_ON_NODE", 0)):
        return []
    share = len(cpus) // slots
    return [set(cpus[slot * share : (slot + 1) * share]) for slot in range(slots)]


def _core(cpu: int) -> tuple[str, int]:
    """Sorts the hardware threads of one core together."""
    with suppress(OSError):
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text(), cpu
    return "", cpu
