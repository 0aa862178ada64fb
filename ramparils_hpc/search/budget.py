"""The three budgets: wall time, solver time and runs."""

import math
from typing import NamedTuple

from ..scenario.schema import Scenario

MOST_REFUND = 0.25  # of tuner_timeout, for the time that voided results took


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

    def spend(self, total: Amount, voided_seconds: float = 0.0) -> None:
        """Takes the totals so far, and how much of the wall time went into results that were voided."""
        refund = min(voided_seconds, MOST_REFUND * self.limit.seconds)
        self.used = Amount(total.seconds - refund, total.solver_seconds, total.runs)

    @property
    def spent(self) -> float:
        """The share that is gone of the budget that will end first."""
        return max(used / limit for used, limit in zip(self.used, self.limit, strict=True))

    @property
    def over(self) -> bool:
        return self.spent >= 1

    @property
    def is_out_of_time(self) -> bool:
        return self.used.seconds >= self.limit.seconds or self.used.solver_seconds >= self.limit.solver_seconds

    @property
    def runs_left(self) -> float:
        return self.limit.runs - self.used.runs

    def leaves_only(self, need: Amount, share: float) -> bool:
        """Whether no more is left than `need`, or than `share` of the whole if that is less."""
        return any(
            limit - used <= min(needed, share * limit)
            for used, limit, needed in zip(self.used, self.limit, need, strict=True)
            if limit < math.inf
        )
