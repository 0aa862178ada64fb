"""The backend that a scenario asks for."""

from collections.abc import Callable
from pathlib import Path

from ..backends.base import Backend
from ..backends.local import LocalBackend
from ..backends.slurm.backend import SlurmBackend
from ..scenario.schema import Scenario
from ..worker.launch import allow_open_files


def make_backend(scenario: Scenario, folder: Path, job_name: str, say: Callable[[str], None]) -> Backend:
    if not scenario.slurm:
        return LocalBackend(folder, scenario.slots)
    if scenario.slurm.workers > 256:
        allow_open_files()
    return SlurmBackend(folder, scenario, scenario.slurm, job_name, say)
