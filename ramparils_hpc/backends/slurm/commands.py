"""Calling Slurm's commands: the environment that they get, and what their errors mean."""

import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence

TIMEOUT = 60.0
BUSY = re.compile(
    r"timed out|Unable to contact|Connection refused|Zero Bytes|standby mode|I/O error|Communication|end of file",
    re.IGNORECASE,
)
TOO_MANY = re.compile(r"MaxSubmit|GrpSubmit|temporarily un|queue is full|MaxJobCount", re.IGNORECASE)
ARRAY_TOO_LONG = re.compile(r"Invalid job array specification")

_SITE_WIDE = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_INHERITED = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "SQUEUE_", "SCANCEL_", "SINFO_", "SBATCH_WAIT", "SBATCH_ARRAY")
# The SBATCH_* variables that are not named after their option, or that clash with another.
_VARIABLES = {
    "time": ["TIMELIMIT"],
    "mem": ["MEM_PER_NODE", "MEM_PER_CPU"],
    "mem-per-cpu": ["MEM_PER_NODE"],
    "no-requeue": ["REQUEUE"],
    "output": ["ERROR"],
}
Options = Mapping[str, str | bool]


def environment(options: Iterable[str] = ()) -> dict[str, str]:
    """Without what an enclosing job left behind, and without SBATCH_* defaults that would override `options`."""
    taken = {
        f"SBATCH_{suffix}" for name in options for suffix in (name.upper().replace("-", "_"), *_VARIABLES.get(name, ()))
    }
    return {
        name: value
        for name, value in os.environ.items()
        if name in _SITE_WIDE or not (name.startswith(_INHERITED) or name in taken)
    }


def flags(options: Options) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]


def checked(setup: Iterable[str]) -> list[str]:
    """A failed `module load` must not leave the wrong solver to be tuned. `set -e` would break sourced files."""
    return [
        f"{{ {line}\n}} || {{ echo 'This line of slurm.setup failed:' {shlex.quote(line)} >&2; exit 1; }}"
        for line in setup
        if line and not line.startswith("#")
    ]


class Call:
    """A command in the background, since a busy controller must not stall the driver."""

    def __init__(
        self, command: Sequence[str], options: Iterable[str] = (), cwd: os.PathLike[str] | None = None
    ) -> None:
        self._streams = [tempfile.TemporaryFile("w+", errors="replace") for _ in range(2)]  # noqa: SIM115
        self._started = time.monotonic()
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", 'exec "$@"', "sh", *command],  # so that a missing command fails like any other
            stdin=subprocess.DEVNULL,
            stdout=self._streams[0],
            stderr=self._streams[1],
            cwd=cwd,
            env=environment(options),
            start_new_session=True,
        )
        self.output = self.error = ""
        self.ok = False

    def done(self, timeout: float = TIMEOUT) -> bool:
        """Gives up on the command once it is `timeout` seconds old."""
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

    def finish(self, patience: float = TIMEOUT) -> "Call":
        timeout = time.monotonic() - self._started + patience
        while not self.done(timeout):
            time.sleep(0.005)
        return self


def trial(options: Options) -> Call:
    """Asks whether such a job would be accepted. Unlike a real submission, it does not retry for minutes."""
    return Call(["sbatch", "--test-only", *flags(options), "--wrap=true"], options).finish(20)


def list_jobs(name: str) -> Call:
    """Prints `id|state|reason` for each of the user's jobs of that name, recently ended ones too."""
    return Call(
        ["squeue", "-h", "-r", "--all", "--states=all", f"--user={os.getuid()}", f"--name={name}", "-o%i|%T|%r"]
    )


def parse_jobs(call: Call) -> dict[str, tuple[str, str]]:
    rows = (line.split("|", 2) for line in call.output.splitlines())
    return {row[0]: (row[1], row[2]) for row in rows if len(row) == 3}


def is_live(state: str) -> bool:
    return not re.match("BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_ME|PREEMPTED|TIMEOUT", state)


def cancel_named(name: str, *job_ids: str) -> Call:
    """The name is a filter on the ids too, so an id that has been reused cancels nothing."""
    return Call(["scancel", "--quiet", f"--user={os.getuid()}", f"--name={name}", *job_ids])
