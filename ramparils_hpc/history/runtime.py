"""`run_obj: runtime`."""

import math

from ..columns import Runs, Values, where
from ..records import CAPPED, SOLVED
from ..scenario.schema import Scenario
from .objective import Facts, Objective

SOLVED_PENALTY = 1000


class Runtime(Objective):
    """A solved run costs its runtime, and any other the cutoff times the penalty."""

    quality = False

    def settles(self, runs: Runs, cutoff: float) -> Values:
        """A run solved in 3 s is reused under any cutoff. A timeout at 10 s is reused under cutoffs of 10 s or less."""
        return (runs.outcome == SOLVED) | ((runs.outcome != CAPPED) & (runs.cutoff >= cutoff))

    def _value(self, runs: Runs, cutoff: float) -> Values:
        return where((runs.outcome == SOLVED) & (runs.runtime <= cutoff), runs.runtime, cutoff * self.penalty)

    def succeeded(self, runs: Runs) -> Values:
        return runs.outcome == SOLVED


class Solved(Runtime):
    """`overall_obj: solved`. The penalty is so high that on up to that many runs, time only breaks ties."""

    counts_solved = True

    def __init__(self, scenario: Scenario, facts: Facts) -> None:
        super().__init__(scenario, facts)
        self.penalty, self._failure = SOLVED_PENALTY, SOLVED_PENALTY * scenario.cutoff_time

    def shown(self, score: Values, n: int = 0) -> Values:
        """A score is shown as the number of runs that were solved."""
        return float(n - math.floor(n * score / self._failure + 1e-9)) if n and math.isfinite(score) else score
