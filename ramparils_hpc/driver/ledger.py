"""The account of a run: its clock, its runs and its slots."""

from collections import Counter
from dataclasses import dataclass, field

from ..records import CHARGED, Run


@dataclass
class Ledger:
    elapsed: float = 0.0  # stands still while no worker is up
    slot_seconds: float = 0.0  # that workers offered
    asked_seconds: float = 0.0  # that they would have, had all been up
    busy_seconds: float = 0.0
    solver_seconds: float = 0.0
    lost: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    cpu_models: set[str] = field(default_factory=set)
    offsets: dict[str, int] = field(default_factory=dict)  # how far each worker's results have been recorded

    @property
    def runs(self) -> int:
        return self.outcomes.total()

    def add(self, run: Run) -> None:
        self.offsets[run.worker] = run.offset
        if run.purpose not in CHARGED:
            return
        self.outcomes[run.outcome] += 1
        self.solver_seconds += run.solver_seconds
        self.busy_seconds += run.wall_time
        if run.elapsed > self.elapsed:
            self.elapsed = run.elapsed

    def pass_time(self, seconds: float, slots: int, asked: int) -> None:
        if slots:
            self.elapsed += seconds
            self.slot_seconds += seconds * slots
            self.asked_seconds += seconds * asked
