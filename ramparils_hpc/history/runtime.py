"""`run_obj: runtime`."""

from ..columns import Runs, Values, where
from ..records import CAPPED, SOLVED
from .objective import Objective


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
