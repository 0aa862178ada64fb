"""The facts that every part shares: what names a run, and what is known of one that ended."""

from typing import NamedTuple

from .columns import Runs, Values, among, where

# A run is `stopped` if it was still going at the cutoff, and has a quality to show.
OUTCOMES = SOLVED, STOPPED, UNSOLVED, CRASHED, CAPPED = "solved", "stopped", "unsolved", "crashed", "capped"
ANSWERED = (SOLVED, STOPPED, UNSOLVED)  # the solver worked, and had all the time that it may have
BEHIND = "BEHIND"  # the status of a run that was capped for falling behind its pace
TEST, ABLATION, CONTROL = "test", "ablation", "control"
CHARGED = ("search", "confirm")  # the purposes that the budget pays for
NO_SEED = -1  # seeds below this number the repetitions of a run whose solver takes no seed
CACHE = "cache"  # the host of a result that another run obtained
Origin = tuple[str, str, int, str, int]


class InstanceSeed(NamedTuple):
    """An instance-seed pair: what a configuration is run on."""

    instance: str
    seed: int = NO_SEED


class RunKey(NamedTuple):
    config_id: str
    instance: str
    seed: int
    cutoff: float


class Run(NamedTuple):
    """A row of runs.csv. A number that was not observed is NaN."""

    config_id: str
    instance: str
    seed: int
    cutoff: float
    status: str
    outcome: str
    runtime: float
    censored: bool
    quality: float
    runhash: str
    wall_time: float
    cpu_time: float
    purpose: str
    host: str = ""
    job_id: str = ""
    elapsed: float = 0.0
    # Where the result stands in its worker's file, so that a new driver takes each result once.
    worker: str = ""
    offset: int = 0
    solver: str = ""  # the id of the solver's files, in solvers.csv
    numbers: str = ""  # further measurements by name, as a JSON object

    @property
    def key(self) -> RunKey:
        return RunKey(self.config_id, self.instance, self.seed, self.cutoff)

    @property
    def origin(self) -> Origin:
        """Tells this result from any other, repetitions of the same run included."""
        return self.config_id, self.instance, self.seed, self.worker, self.offset

    @property
    def solver_seconds(self) -> float:
        """What the run takes from `cpu_budget`."""
        return float(solver_seconds(self))


def solver_seconds(runs: Runs) -> Values:
    """The reported runtime, or for a run that has none its wall time; the CPU time if that is more.

    The cache is free.
    """
    reported = among(runs.outcome, ANSWERED) & (runs.runtime >= 0)
    seconds = where(reported, where(runs.runtime < runs.cutoff, runs.runtime, runs.cutoff), runs.wall_time)
    return where(runs.host == CACHE, 0.0, where(seconds > runs.cpu_time, seconds, runs.cpu_time))


class Incumbent(NamedTuple):
    """A row of trajectory.csv."""

    elapsed: float
    solver_seconds: float
    config_id: str
    score: float
    n_runs: int
    repeat: int
