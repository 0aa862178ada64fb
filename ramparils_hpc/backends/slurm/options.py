"""From the scenario's `slurm` section to sbatch options, and the errors that can be found before the queue."""

import math
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import psutil

from ...errors import InputError, suggest
from ...scenario.problem import Problem
from ...scenario.schema import DriverJob, Job, Scenario, Slurm
from ...scenario.validate import WORKER_START_TIME
from ...units import clock, megabytes, seconds
from . import commands

LONGEST_DEFAULT, START_UP = 4 * 3600, 300
# What a trial says while nodes or partitions are down.
_UNAVAILABLE = re.compile("not available|are busy", re.IGNORECASE)
_NODE_LOCAL = re.compile(r"ext\d|xfs|btrfs|zfs|overlay|tmpfs")


class _Node(NamedTuple):
    partition: str
    cpus: str
    megabytes: str
    host: str


def minutes(duration: float) -> int:
    return math.ceil(duration / 60)


def worker_minutes(scenario: Scenario, slurm: Slurm) -> int:
    """A worker's time limit.

    By default it is no longer than the budget needs, since a short job gets through the queue sooner.
    """
    fitting = min((scenario.tuner_timeout or math.inf) + scenario.wall_limit + START_UP, LONGEST_DEFAULT)
    return minutes(slurm.time or max(fitting, 4 * scenario.wall_limit))


def job_options(*sections: Job) -> dict[str, str | bool]:
    """Merges the sections into sbatch options. Later sections override earlier ones."""
    options: dict[str, str | bool] = {}
    for job in sections:
        memory = job.mem_per_cpu and f"{math.ceil(job.mem_per_cpu)}M"
        named = {"partition": job.partition, "account": job.account, "qos": job.qos, "constraint": job.constraint}
        options |= {name: value for name, value in (named | {"mem-per-cpu": memory}).items() if isinstance(value, str)}
        options |= job.sbatch
    return {name: value for name, value in options.items() if value is not False}


def worker_options(scenario: Scenario, slurm: Slurm) -> dict[str, str | bool]:
    options, cpus = job_options(slurm), slurm.cpus_per_run or scenario.cpus_per_run
    if scenario.memory_limit and not options.keys() & commands.MEMORY_OPTIONS:
        options["mem-per-cpu"] = f"{math.ceil(scenario.memory_limit * 1.1 / cpus) + 50}M"
    options.pop("requeue", None)
    return options | {
        "nodes": "1",
        "ntasks": "1",
        "cpus-per-task": str(slurm.slots * cpus),
        "time": str(worker_minutes(scenario, slurm)),
        "no-requeue": True,  # the driver replaces a worker sooner than Slurm would
    }


def time_limit(options: commands.Options) -> float:
    """The most minutes that the job's partitions allow. sbatch would accept a longer job, which then never starts."""
    wanted = str(options.get("partition") or os.environ.get("SBATCH_PARTITION", "")).split(",")
    listing = commands.Call(["sinfo", "-h", "--all", "-o%P|%l"], options).finish(commands.ANSWER).output
    limits = [
        math.inf if limit == "infinite" else minutes(seconds(limit))
        for name, default, limit in re.findall(r"^(.*?)(\*?)\|(infinite|[\d:-]+)$", listing, re.MULTILINE)
        if name in wanted or (default and wanted == [""])
    ]
    return max(limits, default=math.inf)


def fitted(options: commands.Options, section: Slurm | DriverJob) -> dict[str, str | bool]:
    """The options with a time limit that the partition allows, unless the user has chosen the time."""
    return {**options} | ({} if section.time else {"time": str(min(int(options["time"]), time_limit(options)))})


def check_cluster(problem: Problem, directory: Path, options: commands.Options, *section: str) -> None:
    """Checks that Slurm would accept the workers' job, or with the section `driver` the driver's job."""
    place = problem.source.place("slurm", *section)
    if missing := [name for name in ("sbatch", "squeue", "scancel", "srun") if not shutil.which(name)]:
        raise InputError(place, f"{missing[0]} is not on the PATH. Run this on a login node, or add --local.")
    if re.search(r"[%\\\n\r]", str(directory)):
        raise InputError(directory, "Slurm would rewrite a %, a backslash or a line break here. Choose another --out.")
    listing = commands.Call(["sinfo", "-h", "--all", "--Node", "-o%R|%c|%m|%n"], options).finish(commands.ANSWER)
    nodes = [_Node(*row) for row in re.findall(r"^(.*)\|(\d+)\+?\|(\d+)\+?\|(.*)$", listing.output, re.MULTILINE)]
    partitions = {node.partition for node in nodes}
    trial = commands.trial(_check_time(problem, options, *section))
    refusal = "" if trial.ok else trial.error
    for name in str(options.get("partition", "")).split(","):
        if name and name not in partitions and "nvalid partition" in refusal:
            where = problem.source.place("slurm", *section, "partition")
            raise InputError(where, f"Slurm has no partition '{name}'. {suggest(name, sorted(partitions))}")
    if nodes and (not refusal or _UNAVAILABLE.search(refusal)):
        _check_size(options, nodes, place, refused=bool(refusal))
    if refusal and not any(passing.search(refusal) for passing in (commands.BUSY, commands.TOO_MANY, _UNAVAILABLE)):
        raise InputError(place, f"Slurm refuses these settings. Correct them.\n{refusal}")
    if {node.host.partition(".")[0] for node in nodes} - {os.uname().nodename.partition(".")[0], "localhost"}:
        for path, remedy in ((directory, "--out"), (problem.execdir, "execdir")):
            if is_node_local(path):
                raise InputError(path, f"compute nodes cannot see this folder. Set {remedy} to a shared filesystem.")


def _check_size(options: commands.Options, nodes: list[_Node], place: str, *, refused: bool) -> None:
    """Refuses a job that no node can hold. A trial submission cannot tell that from nodes that are down."""
    cpus, most = int(options["cpus-per-task"]), max(int(node.cpus) for node in nodes)
    if cpus > most:
        raise InputError(place, f"one job would need {cpus} CPUs, and no node has over {most}. Lower slots or cores.")
    memory = megabytes(options.get("mem", 0)) + cpus * megabytes(options.get("mem-per-cpu", 0))
    most = max(int(node.megabytes) for node in nodes)
    if refused and memory > most:
        raise InputError(place, f"one job would need {memory:.0f} MB, and no node has over {most}. Ask for less.")


def _check_time(problem: Problem, options: commands.Options, *section: str) -> commands.Options:
    """Checks the time limit against the partition's. Returns the options as they will be submitted."""
    scenario, place = problem.scenario, problem.source.place("slurm", *section, "time")
    slurm = scenario.slurm or Slurm.model_validate({})
    job, limit = slurm.driver if section else slurm, 60 * time_limit(options)
    lift = "name a qos that lifts the limit"
    if job.time and job.time > limit and "qos" not in options:
        raise InputError(place, f"the partition allows {clock(limit)}. Lower it, since jobs are replaced, or {lift}.")
    holds_runs = scenario.has_cutoff and not (section and scenario.slurm)
    if holds_runs and not job.time and limit < scenario.wall_limit + WORKER_START_TIME:
        remedy = f"Lower cutoff_time, choose another partition, or set time and {lift}."
        raise InputError(place, f"the partition allows {clock(limit)}, less than a run. {remedy}")
    return fitted(options, job)


def is_node_local(path: Path) -> bool:
    """Whether other nodes surely cannot see the path.

    A local disk may be exported to the nodes, as /home often is. Temporary folders and memory never are.
    """
    path = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    temporary = any(map(path.is_relative_to, ("/tmp", "/var/tmp", os.environ.get("SLURM_TMPDIR", "/tmp"))))
    return kind == "tmpfs" or (temporary and bool(_NODE_LOCAL.fullmatch(kind)))
