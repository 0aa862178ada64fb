"""Tuning in virtual time: the real driver, pool, search and CSVs, on simulated workers."""

from contextlib import closing, suppress
from pathlib import Path

from ramparils_hpc.backends.virtual import VirtualBackend
from ramparils_hpc.display.journal import Journal
from ramparils_hpc.driver.loop import Driver
from ramparils_hpc.scenario.problem import read_problem
from ramparils_hpc.scenario.source import from_mapping
from ramparils_hpc.store.checkpoint import Checkpoint
from ramparils_hpc.target.answer import Answer


class Killed(Exception):
    """Raised by a `watch` to end the driver as SIGKILL would: whatever it had not written is gone."""


def simulate(folder: Path, params: str, solver, keys: dict, watch=lambda driver: None, **cluster) -> Driver:
    """Tunes in `folder`, or resumes there. `solver(active, key)` gives the wrapper's Answer."""
    (folder / "params.txt").write_text(params)
    base = {"algo": "true", "paramfile": "params.txt", "execdir": folder}
    problem = read_problem(from_mapping(base | keys))
    with closing(Checkpoint(folder, problem.space)) as checkpoint, Journal(problem, folder / "run.log") as journal:
        driver = Driver(problem, checkpoint, VirtualBackend(solver, **cluster), journal)
        journal.clock = lambda: driver.ledger.elapsed
        if not driver.tuner.is_finished:
            with suppress(Killed):
                driver.open()
                driver.tune(lambda: watch(driver))
                driver.close(dismiss=True)
    return driver


def landscape_solver(land):
    return lambda active, key: Answer("sat", land.runtimes(active, [int(key.instance)])[0], 1.0)
