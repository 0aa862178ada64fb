"""The account of a run: its clock, its runs and its slots."""

from collections import Counter
from dataclasses import dataclass, field

from ..records import CACHE, CHARGED, Run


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

    def add(self, run: Run) -> None:
        if run.offset >= self.offsets.get(run.worker, 0):  # a crash that was held is recorded after later results
            self.offsets[run.worker] = run.offset
        if run.purpose not in CHARGED:
            return
        self.outcomes[run.outcome] += 1
        self.cached += run.host == CACHE
        self.solver_seconds += run.solver_seconds
        self.busy_seconds += run.wall_time
        if run.elapsed > self.elapsed:
            self.elapsed = run.elapsed

    def void(self, run: Run, *, added: bool) -> None:
        """The budget gets back what the run took."""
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
