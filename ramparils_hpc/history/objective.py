"""What a run costs, and for which cutoffs it can answer. The search, the cache and the DataFrames all ask here."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from ..choices import OBJECTIVES, implementation
from ..columns import Runs, Values, among, says, where
from ..records import Run
from ..scenario.schema import Scenario
from ..target.status import SAT_WORDS, UNSAT_WORDS

# The cost of a run that gave no quality, or an answer that is known to be wrong. Fewer of these always wins.
INVALID = math.nan


class Objective(ABC):
    """The rule for what a run costs. Each method takes one run or a DataFrame of them; see `columns`."""

    quality: ClassVar[bool]  # false if the cost is the runtime, so that a run in progress gives a lower bound on it

    def __init__(self, scenario: Scenario, expected: Mapping[str, bool] | None = None) -> None:
        """`expected` says which instances are satisfiable, where that is known."""
        self.median = scenario.overall_obj == "median"  # otherwise a score is the mean cost
        self.penalty = int(scenario.overall_obj[3:]) if scenario.overall_obj.startswith("par") else 1
        self.floor = 0.0  # the least that a run can cost
        self._wrong = [
            ({name for name, answer in (expected or {}).items() if answer == truth}, words)
            for truth, words in ((True, UNSAT_WORDS), (False, SAT_WORDS))
            if truth in (expected or {}).values()
        ]

    @staticmethod
    def of(scenario: Scenario, expected: Mapping[str, bool] | None = None) -> "Objective":
        objective: Objective = implementation(OBJECTIVES[scenario.run_obj])(scenario, expected)
        return objective

    @abstractmethod
    def settles(self, runs: Runs, cutoff: float) -> Values:
        """Whether the run tells what it would cost under `cutoff`, which need not be its own."""

    @abstractmethod
    def _value(self, runs: Runs, cutoff: float) -> Values:
        """What the run costs under the cutoff, provided that `settles` holds for it."""

    @abstractmethod
    def succeeded(self, runs: Runs) -> Values:
        """Whether the run shows that the solver works."""

    def learn(self, runs: Runs) -> None:  # noqa: B027
        """Takes in new runs, for an objective under which one run changes what others cost."""

    def is_provisional(self, run: Run) -> bool:
        """Whether the run's cost changes once another run solves its instance."""
        return False

    def value(self, runs: Runs, cutoff: float) -> Values:
        value = self._value(runs, cutoff)
        for instances, words in self._wrong:
            value = where(among(runs.instance, instances) & says(runs.status, words), INVALID, value)
        return value

    def cost(self, run: Run, cutoff: float) -> float | None:
        """The cost of one run. None if the run does not tell it, as a capped run does not."""
        return self.value(run, cutoff) if self.settles(run, cutoff) else None
