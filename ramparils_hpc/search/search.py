"""One search, as its approach sees it. A tuning run has one of these for each of its `repeats`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from ..history.comparison import Comparison
from ..history.order import PairOrder
from ..history.runhistory import RunHistory
from ..scenario.schema import Scenario
from ..space.model import Config, Space
from .budget import Budget
from .deepening import Phase
from .state import Event, NewIncumbent, Score, State
from .want import Need, Want, covers, requests

Background = Callable[[Callable[[], Any]], Future[Any]]


def at_once[T](work: Callable[[], T]) -> Future[T]:
    done: Future[T] = Future()
    done.set_result(work())
    return done


@dataclass
class Setting:
    """What all searches of a tuning run have in common. Only the tuner changes it."""

    scenario: Scenario
    space: Space
    start: Config
    history: RunHistory
    order: PairOrder
    phases: list[Phase]
    budget: Budget
    background: Background  # runs slow work, in a thread if the driver has one
    features: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by instance
    slots: int = 1  # the runs of one search that can go at once
    width: int = 1  # and that the workers can take now, with their queues


class Search[S: State]:
    """One search, as its approach sees it.

    The approach reads `results`, `state` and `setting`. It saves its state with `commit`, and records a new best with
    `set_incumbent`, or with `move_to` if its saved position is to move there too. `note` logs an event, of a kind that
    `display/journal.py` has words for.
    """

    def __init__(self, setting: Setting, state: S, trajectory: Iterable[NewIncumbent] = ()) -> None:
        self.setting, self.state, self.trajectory = setting, state, list(trajectory)
        self.scenario, self.space, self.start = setting.scenario, setting.space, setting.start
        self.results = Comparison(setting.history, setting.order, self.phase.cutoff)
        self.refuted = setting.history.jury.refuted
        self.outbox: list[State | NewIncumbent | Event] = []
        self._evals, self._capped = state.evals, state.capped

    @property
    def phase(self) -> Phase:
        return self.setting.phases[self.state.phase]

    @property
    def is_repeatable(self) -> bool:
        """Whether no decision may depend on a clock: with one slot and `max_runs`, a search is to be reproducible."""
        return self.setting.slots == 1 and self.scenario.max_runs is not None

    @property
    def spent(self) -> tuple[float, float]:
        """The solver time that this search has had, and the share of the budget that is gone."""
        budget, repeats = self.setting.budget, self.scenario.repeats
        if self.is_repeatable:
            return self.setting.history.totals.reported_time / repeats, budget.used.runs / budget.limit.runs
        return budget.used.solver_seconds / repeats, budget.spent

    @property
    def start_up(self) -> float:
        """The time that a run holds its slot beyond its runtime."""
        return 0.0 if self.is_repeatable else self.setting.history.totals.start_up

    @property
    def has_time_budget(self) -> bool:
        return bool(self.scenario.tuner_timeout or self.scenario.cpu_budget)

    @property
    def saves_by_stopping(self) -> bool:
        """Whether runs may be stopped early, and the budget is one of time, so that this leaves more of it."""
        return self.has_time_budget and self.scenario.pruning and not self.is_repeatable

    @property
    def saves_by_capping(self) -> bool:
        """Whether a long run may be stopped and done again later, as where runtimes are tuned."""
        return self.saves_by_stopping and not self.results.objective.quality

    def rng(self, *purpose: object) -> Random:
        """A generator that depends only on the seed, the search, the phase and `purpose`, so none has to be saved."""
        return Random("/".join(map(str, (self.scenario.num_run, self.state.repeat, self.state.phase, *purpose))))

    def commit(self, state: S | None = None, /, **changes: Any) -> None:
        """Saves the next step: the given state or else the current one, with these fields changed."""
        counts: dict[str, Any] = {"step": self.state.step + 1, "evals": self._evals, "capped": self._capped}
        self.state = replace(state or self.state, **counts, **changes)
        self.results.set_cutoff(self.phase.cutoff)
        self.outbox.append(self.state)

    def set_incumbent(self, config: Config, n: int, estimate: float | None = None) -> None:
        """Makes the configuration the incumbent, with the first n runs as the evidence.

        It must have finished them, or else come with an `estimate` of its score on them.
        """
        score = self.results.score(config.id, n) if estimate is None else estimate
        entry = NewIncumbent(config, self.results.objective.shown(score, n), n)
        self.trajectory.append(entry)
        self.outbox.append(entry)
        if config != self.state.incumbent:
            self.commit(self.state.with_incumbent(config))

    def move_to(self, config: Config, n: int) -> None:
        """Makes the configuration the incumbent, and has the approach go on from there."""
        self.set_incumbent(config, n)
        self.commit(self.state.centred())

    def note(self, kind: str, **facts: Any) -> None:
        self.outbox.append(Event(kind, facts))

    def tally(self, *, evals: int = 0, capped: int = 0) -> None:
        """Counts comparisons for the log's summary. The counts are saved with the next commit."""
        self._evals += evals
        self._capped += capped

    def score(self, config: Config, n: int) -> Score:
        missing = self.results.count_missing(config.id, n)
        value = (self.results.bound if missing else self.results.score)(config.id, n)
        return Score(self.results.objective.shown(value, n), n - missing, n, self.scenario.higher_is_better)

    def want(self, needs: Iterable[Need]) -> Want:
        """Asks for the runs that these needs still lack, in their order."""
        merged: dict[str, Need] = {}
        for need in needs:
            if need.config.id not in merged or need[1:] > merged[need.config.id][1:]:
                merged[need.config.id] = need
        runs = requests(self.results, merged.values(), "search", pruning=self.scenario.pruning)
        return Want(runs, covers(self.results, merged))
