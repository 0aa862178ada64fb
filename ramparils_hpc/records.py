"""The facts that every part shares: what names a run, and what is known of one that ended."""

from typing import NamedTuple

SOLVED, UNSOLVED, CRASHED, CAPPED = "solved", "unsolved", "crashed", "capped"
TEST, ABLATION = "test", "ablation"
CHARGED = ("search", "confirm")  # the purposes that the budget pays for
NO_SEED = -1
CACHE = "cache"  # the host of a result that another run obtained


class Task(NamedTuple):
    """What a configuration is run on."""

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

    @property
    def key(self) -> RunKey:
        return RunKey(self.config_id, self.instance, self.seed, self.cutoff)

    @property
    def solver_seconds(self) -> float:
        """What the run takes from `cpu_budget`."""
        if self.host == CACHE:
            return 0.0
        if self.outcome in (SOLVED, UNSOLVED) and self.runtime >= 0:
            return max(min(self.runtime, self.cutoff), self.cpu_time)
        return max(self.wall_time, self.cpu_time)


class Incumbent(NamedTuple):
    """A row of trajectory.csv."""

    elapsed: float
    solver_seconds: float
    config_id: str
    score: float
    n_runs: int
    repeat: int
