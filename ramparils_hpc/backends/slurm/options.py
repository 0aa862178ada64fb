"""From the scenario's `slurm` section to sbatch options, and the errors that can be found before the queue."""

import math
import os
import re
import shutil
from pathlib import Path

import psutil

from ...errors import InputError, suggest
from ...scenario.problem import Problem
from ...scenario.schema import Job, Scenario, Slurm
from . import commands

LONGEST_DEFAULT, START_UP = 4 * 3600, 300
_NEVER_ACCEPTED = re.compile(
    r"invalid (partition|account|qos|feature|generic|wckey)|unrecognized option|ambiguous|requires an argument|"
    r"doesn't allow an argument|time limit is invalid|can not be satisfied|More processors requested|Invalid --|"
    r"MaxWallDuration|No partition specified",
    re.IGNORECASE,
)
_NODE_LOCAL = re.compile(r"ext\d|xfs|btrfs|zfs|overlay|tmpfs")


def minutes(seconds: float) -> int:
    return math.ceil(seconds / 60)


def worker_minutes(scenario: Scenario, slurm: Slurm) -> int:
    """By default no longer than the budget needs, since a short job gets through the queue sooner."""
    fitting = min((scenario.tuner_timeout or math.inf) + scenario.wall_limit + START_UP, LONGEST_DEFAULT)
    return minutes(slurm.time or max(fitting, 4 * scenario.wall_limit))


def job_options(*sections: Job) -> dict[str, str | bool]:
    """Later sections override earlier ones."""
    options: dict[str, str | bool] = {}
    for job in sections:
        memory = job.mem_per_cpu and f"{math.ceil(job.mem_per_cpu)}M"
        named = {"partition": job.partition, "account": job.account, "qos": job.qos, "constraint": job.constraint}
        options |= {name: value for name, value in (named | {"mem-per-cpu": memory}).items() if isinstance(value, str)}
        options |= job.sbatch
    return {name: value for name, value in options.items() if value is not False}


def worker_options(scenario: Scenario, slurm: Slurm) -> dict[str, str | bool]:
    options = job_options(slurm)
    if scenario.memory_limit and not options.keys() & {"mem", "mem-per-cpu"}:
        options["mem-per-cpu"] = f"{math.ceil(scenario.memory_limit * 1.1 / slurm.cpus_per_run) + 50}M"
    options.pop("requeue", None)
    return options | {
        "nodes": "1",
        "ntasks": "1",
        "cpus-per-task": str(slurm.slots * slurm.cpus_per_run),
        "time": str(worker_minutes(scenario, slurm)),
        "no-requeue": True,  # the driver replaces a worker sooner than Slurm would
    }


def check_cluster(problem: Problem, directory: Path, options: commands.Options, *section: str) -> None:
    place = problem.source.place("slurm", *section)
    if missing := [name for name in ("sbatch", "squeue", "scancel", "srun") if not shutil.which(name)]:
        raise InputError(place, f"{missing[0]} is not on the PATH. Run this on a login node, or add --local.")
    if re.search(r"[%\\\n\r]", str(directory)):
        raise InputError(directory, "Slurm would rewrite a %, a backslash or a line break here. Choose another --out.")
    nodes = commands.Call(["sinfo", "-h", "--all", "--Node", "-o%R|%c|%n"]).finish(10)
    rows = re.findall(r"^(.*)\|(\d+)\+?\|(.*)$", nodes.output, re.MULTILINE)
    partitions = {partition for partition, _, _ in rows}
    refusal = commands.trial(options).error
    for name in str(options.get("partition", "")).split(","):
        if name and name not in partitions and "nvalid partition" in refusal:
            where = problem.source.place("slurm", *section, "partition")
            raise InputError(where, f"Slurm has no partition '{name}'. {suggest(name, sorted(partitions))}")
    cpus, most = int(options["cpus-per-task"]), max((int(cpus) for _, cpus, _ in rows), default=math.inf)
    if cpus > most and "clusters" not in options:
        raise InputError(place, f"one job would need {cpus} CPUs, and no node has over {most}. Lower slots or cores.")
    if _NEVER_ACCEPTED.search(refusal):
        raise InputError(place, f"Slurm refuses these settings. Correct them.\n{refusal}")
    if {host.partition(".")[0] for _, _, host in rows} - {os.uname().nodename.partition(".")[0], "localhost"}:
        for path, remedy in ((directory, "--out"), (problem.execdir, "execdir")):
            if is_node_local(path):
                raise InputError(path, f"compute nodes cannot see this folder. Set {remedy} to a shared filesystem.")


def is_node_local(path: Path) -> bool:
    """A local disk may be exported to the nodes, as /home often is. Temporary folders and memory never are."""
    path = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    temporary = any(map(path.is_relative_to, ("/tmp", "/var/tmp", os.environ.get("SLURM_TMPDIR", "/tmp"))))
    return kind == "tmpfs" or (temporary and bool(_NODE_LOCAL.fullmatch(kind)))
