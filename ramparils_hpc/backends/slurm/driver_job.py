"""The driver's own batch job: its script, and its next life when Slurm ends this one."""

import json
import os
import re
import shlex
import signal
import sys
from contextlib import suppress
from datetime import datetime
from enum import Enum, auto
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from ...errors import TuningError
from ...scenario.schema import DriverJob, Scenario, Slurm
from ...store.directory import RunDirectory
from ...store.files import fresh, write_text
from ...units import seconds
from ...worker.node import job_id
from . import commands
from .options import fitted, job_options, minutes, worker_minutes

SCRIPT, OUTPUT, RECORD = "driver.sbatch", "driver.out", "driver.job"
MAX_SUCCESSORS = 30
_NUMBER_VARIABLE = "RAMPARILS_SUCCESSOR"
_SETUP_MARK = "# Set-up, such as `module load`:\n"
# The driver is charged as the workers are, but needs none of their hardware.
_SHARED = ("partition", "account", "qos", "wckey", "comment", "reservation", "clusters")


def _template() -> tuple[dict[str, str | bool], str]:
    text = (resources.files("ramparils_hpc.slurm_templates") / SCRIPT).read_text(encoding="utf-8")
    directives = re.compile(r"^#SBATCH --([\w-]+)=?(.*)\n", re.MULTILINE)
    return {name: value or True for name, value in directives.findall(text)}, directives.sub("", text)


def options(scenario: Scenario, folder: Path, name: str, now: commands.Options | None = None) -> dict[str, str | bool]:
    """The sbatch options of the driver's job. `now` has those of the job that this one succeeds."""
    slurm, now = scenario.slurm or Slurm.model_validate({}), now or {}
    chosen = _template()[0]
    chosen |= {key: value for key, value in job_options(slurm).items() if key in _SHARED}
    chosen |= dict(now) | job_options(slurm.driver)
    limit = minutes(slurm.driver.time) if slurm.driver.time else int(now.get("time", worker_minutes(scenario, slurm)))
    chosen |= {
        "job-name": f"{name}-driver",
        "output": str(folder / OUTPUT),
        "chdir": str(folder),
        "time": str(limit),
        "signal": f"B:USR1@{min(120, max(10, 6 * limit))}",  # Slurm may send it a minute early
    }
    if not scenario.slurm:
        chosen["cpus-per-task"] = str((scenario.cores or 1) * scenario.cpus_per_run)
    if not chosen.keys() & commands.MEMORY_OPTIONS:
        chosen["mem-per-cpu"] = "2G"  # not in the template, where it would clash with a --mem by hand
    if "no-requeue" in chosen:
        del chosen["requeue"]
    return chosen


def allowed_options(scenario: Scenario, directory: RunDirectory) -> dict[str, str | bool]:
    """The sbatch options of the driver's job, with a time limit that the partition allows."""
    job = scenario, directory.path, directory.job_name()
    return options(*job, {"time": fitted(options(*job), DriverJob())["time"]})


def cluster(scenario: Scenario, *, driver: bool = False) -> str:
    slurm = scenario.slurm or Slurm.model_validate({})
    return str(job_options(slurm, slurm.driver if driver else slurm).get("clusters", ""))


def script(scenario: Scenario, folder: Path, chosen: commands.Options, number: int = 0) -> str:
    slurm = scenario.slurm or Slurm.model_validate({})
    directives = "".join(
        f"#SBATCH --{key}{'' if value is True else '=' + shlex.quote(str(value))}\n" for key, value in chosen.items()
    )
    setup = [
        *commands.checked(slurm.setup),
        f"export {_NUMBER_VARIABLE}={number}",
        f"set -- {shlex.quote(str(folder))}",
    ]
    command = f"exec {slurm.python or shlex.quote(sys.executable)} -m ramparils_hpc"
    shebang, _, body = _template()[1].replace("exec ramparils-hpc", command).partition("\n")
    return f"{shebang}\n{directives}" + body.replace(_SETUP_MARK, _SETUP_MARK + "".join(f"{line}\n" for line in setup))


def submit(directory: RunDirectory, scenario: Scenario, chosen: commands.Options, number: int = 0) -> str:
    """Submits the driver, and returns the job's id."""
    write_text(directory.path / SCRIPT, script(scenario, directory.path, chosen, number))
    # On the command line the options beat the site's SBATCH_* defaults, which so can stay for the workers.
    command = ["sbatch", "--parsable", *commands.flags(chosen), str(directory.path / SCRIPT)]
    call, named = commands.Call(command, {"output": ""}).finish(150), commands.Jobs.of(chosen)
    jobs = re.findall(r"^\d+", call.output, re.MULTILINE) if call.ok else []
    if not jobs and commands.BUSY.search(call.error):  # the controller may have accepted it all the same
        listed = commands.parse_jobs(named.list().finish())
        jobs = [job for job, (state, _) in listed.items() if state == "PENDING"]
    if not jobs:
        raise TuningError(f"Slurm did not take the driver's job:\n{call.error}")
    remember(directory, jobs[-1], named.name)
    return str(jobs[-1])


class Queued(NamedTuple):
    id: str
    jobs: commands.Jobs
    state: str
    reason: str

    @property
    def is_live(self) -> bool:
        return commands.is_live(self.state)


def remember(directory: RunDirectory, job: str, name: str) -> None:
    write_text(directory.path / RECORD, json.dumps([job, name, directory.job_name()]), durable=False)


def find(directory: RunDirectory) -> Queued | None:
    """The driver's job, if Slurm still lists it. A copy of the directory has none."""
    if not (directory.path / RECORD).exists():
        return None
    job, name, owner = json.loads(fresh(directory.path / RECORD).read_bytes())
    if owner != directory.job_name():
        return None
    jobs = commands.Jobs(name, cluster(directory.scenario(), driver=True))
    state, reason = commands.parse_jobs(jobs.list().finish(20)).get(job, ("", ""))
    # A running job of another name is the user's own, and may long since have gone on to other things.
    ours = name.startswith("ramparils-") or state == "PENDING"
    return Queued(job, jobs, state, reason) if state and ours else None


class Fate(Enum):
    ENDS = auto()
    UNKNOWN = auto()
    REQUEUED = auto()
    MUST_REQUEUE = auto()
    NEEDS_SUCCESSOR = auto()


def was_restarted() -> bool:
    return int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0


class OwnJob:
    """What Slurm says of the job around this process, at the time of a signal."""

    def __init__(self, number: int) -> None:
        self._id = job_id()
        self._facts: dict[str, str] = {}
        self.fate = Fate.ENDS
        if not self._id or number not in (signal.SIGTERM, signal.SIGUSR1):
            return
        names = (
            "BatchFlag",
            "RestartCnt",
            "PreemptTime",
            "EndTime",
            "TimeLimit",
            "Partition",
            "Account",
            "QOS",
            "NumCPUs",
        )
        columns = ",".join(f"{name}:200|" for name in names)
        query = ["squeue", "-h", "--states=all", f"--job={self._id}", f"--Format={columns}"]
        call = commands.Call(query).finish(commands.ANSWER)
        self._facts = dict(zip(names, (cell.strip() for cell in call.output.split("|")), strict=False))
        if number == signal.SIGUSR1:
            self.fate = Fate.ENDS if self._facts.get("BatchFlag") == "0" else Fate.MUST_REQUEUE
        elif not (call.ok and call.output):
            self.fate = Fate.UNKNOWN
        elif int(self._facts["RestartCnt"]) > int(os.environ.get("SLURM_RESTART_COUNT", 0)):
            self.fate = Fate.REQUEUED
        elif self._facts["BatchFlag"] != "0" and self._was_preempted():
            self.fate = Fate.NEEDS_SUCCESSOR
        # Any other SIGTERM is scancel's, and a requeue would revive the job.

    def _was_preempted(self) -> bool:
        """Whether Slurm is killing the job to make room for another.

        A suspension or the start of a grace time sets PreemptTime too, but only the kill sets it to the job's end time.
        """
        with suppress(ValueError):  # it has none
            preempted, ended = (datetime.fromisoformat(self._facts[name]) for name in ("PreemptTime", "EndTime"))
            return abs(ended - preempted).total_seconds() <= 2
        return False

    def carry_on(self, directory: RunDirectory, scenario: Scenario) -> str:
        """Sees to it that a driver starts again, and says how."""
        if self.fate == Fate.REQUEUED:
            return "Slurm has requeued this job."
        if self.fate == Fate.MUST_REQUEUE and commands.Call(["scontrol", "requeue", self._id]).finish(20).ok:
            return "This job has requeued itself."
        number = int(os.environ.get(_NUMBER_VARIABLE, 0)) + 1
        if number > MAX_SUCCESSORS:
            raise TuningError(f"This job cannot be requeued, and has had {MAX_SUCCESSORS} successors. Submit it again.")
        facts = {key: text for key, text in self._facts.items() if text not in ("", "(null)", "UNLIMITED", "N/A")}
        now = {key.lower(): facts[key] for key in ("Partition", "Account", "QOS") if key in facts}
        now |= {"time": str(minutes(seconds(facts["TimeLimit"])))} if "TimeLimit" in facts else {}
        chosen = options(scenario, directory.path, directory.job_name(), now) | {"dependency": f"afterany:{self._id}"}
        chosen |= {"cpus-per-task": facts["NumCPUs"]} if "NumCPUs" in facts else {}
        return f"This job cannot be requeued. Its successor is job {submit(directory, scenario, chosen, number)}."
