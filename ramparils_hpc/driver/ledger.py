"""The account of a run: its clock, its runs and its slots."""

from collections import Counter
from dataclasses import dataclass, field

from ..columns import Runs, among, count, distinct, largest, largest_by, total
from ..records import CACHE, CHARGED, Run, solver_seconds


@dataclass
class Ledger:
    elapsed: float = 0.0  # stands still while no worker is up
    slot_seconds: float = 0.0  # that workers offered
    asked_seconds: float = 0.0  # that they would have, had all been up
    busy_seconds: float = 0.0
    solver_seconds: float = 0.0
    voided_seconds: float = 0.0  # slot time that went into results which do not count
    lost: int = 0
    voided: int = 0
    cached: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    cpu_models: set[str] = field(default_factory=set)
    offsets: dict[str, int] = field(default_factory=dict)  # how far each worker's results have been recorded

    @property
    def runs(self) -> int:
        return self.outcomes.total()

    def add(self, runs: Runs) -> None:
        """Takes one recorded run, or a DataFrame of them."""
        for worker, offset in largest_by(runs.worker, runs.offset):
            # A crash that was held back is recorded after later results.
            self.offsets[worker] = max(offset, self.offsets.get(worker, 0))
        charged = among(runs.purpose, CHARGED)
        for outcome in distinct(runs.outcome, charged):
            self.outcomes[outcome] += count(charged & (runs.outcome == outcome))
        self.cached += count(charged & (runs.host == CACHE))
        self.solver_seconds += total(solver_seconds(runs), charged)
        self.busy_seconds += total(runs.wall_time, charged)
        self.elapsed = largest(runs.elapsed, charged, self.elapsed)

    def void(self, run: Run, *, added: bool) -> None:
        """Gives back to the budget what a voided run took."""
        self.voided += 1
        if run.purpose not in CHARGED:
            return
        self.voided_seconds += run.wall_time
        if added:
            self.outcomes[run.outcome] -= 1
            self.cached -= run.host == CACHE
            self.solver_seconds -= run.solver_seconds

    def pass_time(self, seconds: float, slots: int, asked: int) -> None:
        if slots:
            self.elapsed += seconds
            self.slot_seconds += seconds * slots
            self.asked_seconds += seconds * asked
