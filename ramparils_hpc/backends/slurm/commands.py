"""Calling Slurm's commands: the environment that they get, and what their errors mean."""

import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

TIMEOUT = 60.0
ANSWER = 12.0  # a little over Slurm's own MessageTimeout
BUSY = re.compile(
    r"timed out|Unable to contact|Connection refused|Zero Bytes|standby mode|I/O error|Communication|end of file",
    re.IGNORECASE,
)
TOO_MANY = re.compile(r"MaxSubmit|GrpSubmit|temporarily un|queue is full|MaxJobCount", re.IGNORECASE)
ARRAY_TOO_LONG = re.compile(r"Invalid job array specification")
MEMORY_OPTIONS = frozenset(["mem", "mem-per-cpu", "mem-per-gpu"])  # a job may have only one

_SITE_WIDE = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_HINT")
_INHERITED = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "SQUEUE_", "SCANCEL_", "SINFO_", "SBATCH_WAIT", "SBATCH_ARRAY")
# The SBATCH_* variables that are not named after their option, or that clash with another.
_VARIABLES = {
    "time": ["TIMELIMIT"],
    **{name: ["MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"] for name in MEMORY_OPTIONS},
    "no-requeue": ["REQUEUE"],
    "output": ["ERROR"],
}
Options = Mapping[str, str | bool]


def environment(options: Options) -> dict[str, str]:
    """The environment for a Slurm command.

    It lacks the variables that an enclosing job has set, and the SBATCH_* defaults that would override `options`.
    """
    taken = {
        f"SBATCH_{suffix}" for name in options for suffix in (name.upper().replace("-", "_"), *_VARIABLES.get(name, ()))
    }
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in _SITE_WIDE or not (name.startswith(_INHERITED) or name in taken)
    }
    return kept | ({"SLURM_CLUSTERS": str(options["clusters"])} if options.get("clusters") else {})


def flags(options: Options) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]


def checked(setup: Iterable[str]) -> list[str]:
    """The shell lines, made to stop the job if one of them fails.

    A failed `module load` must not leave the wrong solver to be tuned. `set -e` would break sourced files.
    """
    return [
        f"{{ {line}\n}} || {{ echo 'This line of slurm.setup failed:' {shlex.quote(line)} >&2; exit 1; }}"
        for line in setup
        if line and not line.startswith("#")
    ]


class Call:
    """A command in the background, since a busy controller must not stall the driver."""

    def __init__(
        self, command: Sequence[str], options: Options | None = None, cwd: os.PathLike[str] | None = None
    ) -> None:
        self._streams = [tempfile.TemporaryFile("w+", errors="replace") for _ in range(2)]  # noqa: SIM115
        self._started = time.monotonic()
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", 'exec "$@"', "sh", *command],  # so that a missing command fails like any other
            stdin=subprocess.DEVNULL,
            stdout=self._streams[0],
            stderr=self._streams[1],
            cwd=cwd,
            env=environment(options or {}),
            start_new_session=True,
        )
        self.output = self.error = ""
        self.ok = False

    def done(self, timeout: float = TIMEOUT) -> bool:
        """Whether the command has ended. It is given up once it is `timeout` seconds old."""
        if self._process.poll() is None:
            if time.monotonic() - self._started < timeout:
                return False
            os.killpg(self._process.pid, 9)
            self._process.wait()
            self.error = "the command timed out"
        if self._streams:
            for stream in self._streams:
                stream.seek(0)
            self.output, error = (stream.read().strip() for stream in self._streams)
            self.error, self.ok = self.error or error, self._process.returncode == 0
            while self._streams:
                self._streams.pop().close()
        return True

    def finish(self, patience: float = TIMEOUT) -> Call:
        timeout = time.monotonic() - self._started + patience
        while not self.done(timeout):
            time.sleep(0.005)
        return self


def trial(options: Options) -> Call:
    """Asks whether such a job would be accepted. Unlike a real submission, it does not retry for minutes."""
    return Call(["sbatch", "--test-only", *flags(options), "--wrap=true"], options).finish(20)


class Jobs(NamedTuple):
    """The user's jobs of one name."""

    name: str
    cluster: str = ""

    @classmethod
    def of(cls, options: Options) -> Jobs:
        return cls(str(options["job-name"]), str(options.get("clusters", "")))

    def list(self) -> Call:
        """Starts a command that prints `id|state|reason` for each job, recently ended ones too."""
        return self._call("squeue", "-h", "-r", "--all", "--states=all", *self._filters(), "-o%i|%T|%r")

    def cancel_all(self) -> Call:
        return self._call("scancel", "--quiet", *self._filters())

    def cancel(self, *job_ids: str) -> Call:
        """Cancels jobs by id. Pass only ids that were just listed.

        It gives scancel no filter, since with one scancel would treat all of an array's pending tasks as a single job.
        """
        return self._call("scancel", "--quiet", *job_ids)

    def _filters(self) -> tuple[str, str]:
        return f"--user={os.getuid()}", f"--name={self.name}"

    def _call(self, *command: str) -> Call:
        return Call(command, {"clusters": self.cluster})


def parse_jobs(call: Call) -> dict[str, tuple[str, str]]:
    rows = (line.split("|", 2) for line in call.output.splitlines())
    return {row[0]: (row[1], row[2]) for row in rows if len(row) == 3}


def is_live(state: str) -> bool:
    return not re.match("BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_ME|PREEMPTED|TIMEOUT", state)
