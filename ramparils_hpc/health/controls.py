"""The runs that serve as controls, and how much of the budget they may take."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ..records import CRASHED, Origin, Run
from ..scenario.schema import Scenario
from ..space.model import Config

KEPT = 3
MEASURABLE = 0.1  # seconds; a shorter run says little about a node's speed
WORTH_A_CHANGE = 3  # times cheaper; a new yardstick has to be timed on every node again
ROUTINE_SHARE, WHOLE_SHARE = 0.012, 0.02


class Known(NamedTuple):
    """A recorded run, with what it takes to repeat it."""

    run: Run
    config: Config


class KnownGood:
    """The cheapest runs that have succeeded, each of another configuration."""

    def __init__(self, *, quality: bool) -> None:
        self._quality = quality
        self.runs: list[Known] = []
        self.yardstick: Known | None = None  # the one that is timed on every node
        self._dearest = math.inf

    def price(self, run: Run) -> float:
        too_short = 1.0 if self._quality else max(1.0, MEASURABLE / max(run.runtime, 1e-4))
        return max(run.wall_time, 1e-3) * too_short**2

    def offer(self, run: Run, config: Config) -> None:
        if self.price(run) >= self._dearest:
            return
        by_config: dict[str, Known] = {}
        for known in sorted([*self.runs, Known(run, config)], key=lambda known: self.price(known.run)):
            by_config.setdefault(known.config.id, known)
        self.runs = list(by_config.values())[:KEPT]
        self._update()

    def discard(self, origins: set[Origin]) -> None:
        self.runs = [known for known in self.runs if known.run.origin not in origins]
        if self.yardstick and self.yardstick.run.origin in origins:
            self.yardstick = None
        self._update()

    def _update(self) -> None:
        self._dearest = self.price(self.runs[-1].run) if len(self.runs) == KEPT else math.inf
        price = self.price(self.yardstick.run) if self.yardstick else math.inf
        if self.runs and WORTH_A_CHANGE * self.price(self.runs[0].run) < price:
            self.yardstick = self.runs[0]


class Allowance:
    """Controls are not charged to the budget, but are held to a share of it: in slot time, solver time and runs."""

    def __init__(self, scenario: Scenario, slots: int, spent: Iterable[Run]) -> None:
        limits = (scenario.tuner_timeout or 0) * slots, scenario.cpu_budget, scenario.max_runs
        self._limits = [limit or math.inf for limit in limits]
        self.seconds = self.solver_seconds = 0.0
        self.runs = self.all_runs = 0
        for run in spent:
            self.charge(run, failed=run.outcome == CRASHED)

    def charge(self, run: Run, *, failed: bool = False) -> None:
        """Counts a control against the allowance.

        Controls that fail are free, or one outage would leave nothing for the rest of the run.
        """
        self.all_runs += 1
        if failed:
            return
        self.seconds += run.wall_time
        self.solver_seconds += run.solver_seconds
        self.runs += 1

    def covers(self, runs: list[Run], share: float = WHOLE_SHARE) -> bool:
        """Whether these can be repeated within that share of the budget."""
        seconds = self.seconds + sum(run.wall_time for run in runs)
        solver_seconds = self.solver_seconds + sum(run.solver_seconds for run in runs)
        totals = seconds, solver_seconds, self.runs + len(runs)
        return all(total <= share * limit for total, limit in zip(totals, self._limits, strict=True))
