"""`submit`: freezes the run, and sends its driver to the queue."""

import math
import shlex
from pathlib import Path

from ..backends.slurm import driver_job
from ..backends.slurm.backend import recipe_for
from ..backends.slurm.options import START_UP, check_cluster, worker_options
from ..display.progress import Progress
from ..errors import TuningError
from ..scenario.instances import held_out_pairs
from ..scenario.problem import Problem
from ..search.budget import Amount, Budget
from ..session.intake import Resume, Start
from ..session.session import claim, explaining_storage
from ..store import status
from ..store.directory import STATUS, WORKERS, RunDirectory
from ..store.status import Snapshot


def submit(directory: RunDirectory, intake: Start | Resume) -> str:
    """Checks the run and submits its driver. Returns the job's id."""
    problem, progress = intake.preview(directory), Progress(quiet=True)
    scenario = problem.scenario
    if scenario.slurm:
        check_cluster(problem, directory.path, worker_options(scenario, scenario.slurm))
    check_cluster(problem, directory.path, driver_job.options(scenario, Path("/"), "ramparils"), "driver")
    if directory.exists and (job := driver_job.find(directory)) and job.is_live and job.state != "COMPLETING":
        raise TuningError(
            f"{directory.name} already has a driver: job {job.id} is {job.state.lower()}. Nothing was changed. "
            "Let it finish, or end it with `ramparils-hpc stop`, and then submit again."
        )
    with explaining_storage(directory):
        with claim(directory, progress, []):
            before = directory.scenario() if directory.exists else None
            scenario = intake.apply(directory).scenario
            now = Snapshot.read(directory.path / STATUS)
            idle = now.state == status.FINISHED and directory.scenario() == before
            now.state, now.message, now.tuner_timeout = status.PENDING, "", scenario.tuner_timeout
            budget = Budget(scenario)
            budget.spend(Amount(now.elapsed, now.solver_seconds, now.runs))
            now.budget_spent = min(1.0, budget.spent)
            now.write(directory.path / STATUS)
        job_id = driver_job.submit(directory, scenario, driver_job.allowed_options(scenario, directory))
    for note in problem.notes:
        progress.print(note)
    if idle:
        progress.print("This run has finished, so the job will only print its result. To tune on, use --add-time.")
    progress.print(f"Submitted. Follow it with: ramparils-hpc status {shlex.quote(directory.name)}")
    return job_id


def dry_run(directory: RunDirectory, intake: Start | Resume) -> str:
    """The sbatch scripts and what the run would cost. It writes nothing, and needs no Slurm."""
    problem = intake.preview(directory)
    scenario = problem.scenario
    name = directory.job_name() if directory.exists else "ramparils-RUN"
    parts = [driver_job.script(scenario, directory.path, driver_job.options(scenario, directory.path, name))]
    if slurm := scenario.slurm:
        script = recipe_for(slurm, worker_options(scenario, slurm), name).script(
            directory.path / WORKERS / "BATCH", slurm.workers
        )
        parts.append(f"# ---- The workers' job array, which the driver submits ----\n{script}")
    workers, driver = most_core_hours(problem, Snapshot.read(directory.path / STATUS))
    queueing = ", and 1 more for each hour in which no worker is up" if slurm else ""
    parts.append(f"# The run costs at most {math.ceil(10 * (workers + driver)) / 10:g} core-hours{queueing}.")
    return "\n".join(parts)


def most_core_hours(problem: Problem, now: Snapshot) -> tuple[float, float]:
    """The most core-hours that the workers and the driver can take.

    That is if all workers stay up until the budget ends, and every test run times out.
    """
    scenario = problem.scenario
    testing = math.ceil(2 * len(held_out_pairs(scenario, problem.test)) / scenario.slots) * scenario.wall_limit
    longest = min(
        (scenario.tuner_timeout or math.inf) - now.elapsed,
        (scenario.cpu_budget or math.inf) - now.solver_seconds,
        ((scenario.max_runs or math.inf) - now.runs) * scenario.wall_limit,
    )
    hours = (max(0.0, longest) + testing + START_UP / 5) / 3600
    if scenario.slurm:
        return scenario.slots * scenario.run_cpus * hours, hours
    return 0.0, (scenario.cores or 1) * scenario.run_cpus * hours
