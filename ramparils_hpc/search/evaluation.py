"""Runs that follow the search and are outside its budget, such as the held-out test."""

from collections.abc import Callable, Iterable, Sequence

from ..history.answers import Jury
from ..history.comparison import Comparison
from ..history.objective import Objective
from ..history.order import PairOrder
from ..history.runhistory import RunHistory
from ..records import InstanceSeed, Run
from ..scenario.problem import Problem
from ..space.model import Config
from .want import Step, Want


class Evaluation:
    """A held-out test or an ablation, which the driver asks and tells as it does a tuner.

    It has a history of its own, so that test results never reach the search.
    """

    def __init__(
        self,
        problem: Problem,
        pairs: Sequence[InstanceSeed],
        known: Iterable[Run],
        plan: Callable[[Comparison], Step[None]],
        most_runs: int = 0,
    ) -> None:
        """`known` has the recorded runs, so that none is repeated. `plan` yields the runs that are wanted."""
        self.most_runs = most_runs  # for the progress display
        jury = Jury(problem.space, problem.start, {}, lambda _: {})
        self._history = RunHistory(Objective.of(problem.scenario, {}, problem.best_known), jury)
        for run in known:
            self._history.add(run)
        self._steps = plan(Comparison(self._history, PairOrder(pairs), problem.scenario.cutoff_time))

    def ask(self, slots: int, width: int) -> Want | None:
        return next(self._steps, None)

    def tell(self, run: Run, config: Config | None = None) -> None:
        self._history.add(run)
