"""The three budgets, as numbers that the driver keeps up to date."""

import math
from typing import NamedTuple

from ..scenario.schema import Scenario


class Amount(NamedTuple):
    seconds: float = 0.0
    solver_seconds: float = 0.0
    runs: float = 0


class Budget:
    def __init__(self, scenario: Scenario) -> None:
        limits = scenario.tuner_timeout, scenario.cpu_budget, scenario.max_runs
        self.limit = Amount(*(limit or math.inf for limit in limits))
        self.label = "/".join(f"{limit:.12g}" for limit in self.limit)
        self.used = Amount()

    @property
    def spent(self) -> float:
        """The share that is gone of the budget that will end first."""
        return max(used / limit for used, limit in zip(self.used, self.limit, strict=True))

    @property
    def over(self) -> bool:
        return self.spent >= 1

    def leaves_only(self, need: Amount, share: float) -> bool:
        """Whether no more is left than `need`, or than `share` of the whole if that is less."""
        return any(
            limit - used <= min(needed, share * limit)
            for used, limit, needed in zip(self.used, self.limit, need, strict=True)
            if limit < math.inf
        )
