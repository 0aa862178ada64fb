"""What a run costs, and for which cutoffs it can answer. The search, the cache and the DataFrames all ask here."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from ..choices import OBJECTIVES, OVERALL, implementation
from ..columns import Runs, Values, among, says, where
from ..records import Run
from ..scenario.schema import Scenario
from ..target.status import SAT_WORDS, UNSAT_WORDS

# The cost of a run that gave no quality, or an answer that is known to be wrong. Fewer of these always wins.
INVALID = math.nan


class Facts(NamedTuple):
    """What the user has said of the instances."""

    expected: Mapping[str, bool] = MappingProxyType({})  # whether each is satisfiable
    best_known: Mapping[str, float] = MappingProxyType({})  # qualities


class Objective(ABC):
    """The rule for what a run costs. Each method takes one run or a DataFrame of them; see `columns`."""

    quality: ClassVar[bool]  # false if the cost is the runtime, so that a run in progress gives a lower bound on it
    needs_curves: ClassVar[bool] = False  # whether a cost depends on the run's `numbers`
    is_scale_free: ClassVar[bool] = False  # whether a cost is a share, so that all instances count alike
    counts_solved: ClassVar[bool] = False  # whether one more solved run outweighs any time

    def __init__(self, scenario: Scenario, facts: Facts) -> None:
        self.sign = -1 if scenario.maximize else 1  # a quality times this is minimised
        self.median = scenario.overall_obj == "median"  # otherwise a score is the mean cost
        self.penalty = int(scenario.overall_obj[3:]) if scenario.overall_obj.startswith("par") else 1
        self.floor = 0.0  # the least that a run can cost
        self._wrong = [
            ({name for name, answer in facts.expected.items() if answer == truth}, words)
            for truth, words in ((True, UNSAT_WORDS), (False, SAT_WORDS))
            if truth in facts.expected.values()
        ]

    @staticmethod
    def of(scenario: Scenario, *facts: Any) -> Objective:
        """The scenario's objective. `facts` are the fields of `Facts`."""
        overall = OVERALL.get(scenario.overall_obj)
        kind = implementation(overall.implementation if overall else OBJECTIVES[scenario.run_obj])
        objective: Objective = kind(scenario, Facts(*facts))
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

    def revise(self, *, now: bool) -> bool:
        """Brings the costs in line with all that it has learnt, if that is due or asked for `now`.

        Returns whether costs that it has given out so far no longer hold.
        """
        return False

    def shown(self, score: Values, n: int = 0) -> Values:
        """A score on n runs, or without n a cost, as users see it. Inside, less is always better."""
        return self.sign * score + 0.0

    def magnitude(self, score: float) -> float:
        """What a relative tolerance around the score is a share of."""
        return 1.0 if self.is_scale_free else abs(score)

    def measure(self, run: Run) -> float:
        """What a surrogate learns from a finished run. It orders an instance's runs as their costs do.

        Unlike a cost, it does not change as other runs come in.
        """
        return float(self.value(run, run.cutoff))

    def is_provisional(self, run: Run) -> bool:
        """Whether the run's cost changes once another run solves its instance."""
        return False

    def value(self, runs: Runs, cutoff: float) -> Values:
        return self._unless_wrong(runs, self._value(runs, cutoff))

    def _unless_wrong(self, runs: Runs, value: Values) -> Values:
        for instances, words in self._wrong:
            value = where(among(runs.instance, instances) & says(runs.status, words), INVALID, value)
        return value

    def cost(self, run: Run, cutoff: float) -> float | None:
        """The cost of one run. None if the run does not tell it, as a capped run does not."""
        return self.value(run, cutoff) if self.settles(run, cutoff) else None
