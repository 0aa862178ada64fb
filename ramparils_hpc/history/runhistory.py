"""The one store of results that all searches of a tuning run share."""

from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from ..columns import Runs, Values, among, answers, count, largest, total, where
from ..records import CAPPED, CRASHED, SOLVED, Run, RunKey
from ..space.model import Config
from .answers import Jury
from .objective import Objective


@dataclass
class Totals:
    """Sums over all runs. Only `reported_time` includes capped ones."""

    finished: int = 0
    crashed: int = 0
    succeeded: int = 0
    wall_time: float = 0.0
    longest_run: float = 0.0
    start_up_time: float = 0.0  # the wall time that solved runs took beyond what they reported
    reported_time: float = 0.0

    def add(self, runs: Runs, objective: Objective) -> None:
        finished, outcome, wall_time = runs.outcome != CAPPED, runs.outcome, runs.wall_time
        self.finished += count(finished)
        self.crashed += count(outcome == CRASHED)
        self.succeeded += count(objective.succeeded(runs))
        self.wall_time += total(wall_time, finished)
        self.longest_run = largest(wall_time, finished, self.longest_run)
        self.start_up_time += total(wall_time - runs.runtime, (outcome == SOLVED) & (wall_time > runs.runtime))
        self.reported_time += reported_time(runs, runs.runtime > 0)

    @property
    def only_crashes(self) -> bool:
        return 0 < self.crashed == self.finished

    @property
    def start_up(self) -> float:
        """The start-up time of a typical run."""
        return self.start_up_time / max(1, self.succeeded)


def reported_time(runs: Runs, condition: Values) -> float:
    return total(where(runs.runtime < runs.cutoff, runs.runtime, runs.cutoff), condition)


class Follower(Protocol):
    """Keeps scores that it has derived from the history, and so has to hear of changes."""

    def take(self, run: Run) -> None: ...

    def raise_bound(self, config_id: str, pair: tuple[str, int], runtime: float) -> None: ...

    def forget(self, config_id: str) -> None: ...

    def forget_all(self) -> None: ...


class RunHistory:
    """Results by configuration. They are facts: costs and scores are derived from them by a `Comparison`."""

    def __init__(self, objective: Objective, jury: Jury) -> None:
        self.objective, self.jury = objective, jury
        self.totals = Totals()
        self.followers: list[Follower] = []
        self.archive: Mapping[str, list[Run]] = {}  # older runs, which stay on disk until they are asked for
        # A million runs have to fit in memory, so each is four numbers. The first says which of `_kinds` it is.
        self._runs: dict[str, array[float]] = {}
        self._kinds: list[tuple[str, int, float, str, str]] = []
        self._kind_numbers: dict[tuple[str, int, float, str, str], int] = {}
        self._curves: dict[tuple[str, int], str] = {}  # the runs' `numbers`, by configuration and place in `_runs`
        self._in_progress: dict[str, dict[tuple[str, int], float]] = {}  # lower bounds on runtimes
        self._effort: dict[str, tuple[float, int]] = {}  # by instance, the time of all runs and how many have solved it
        self._provisional: dict[str, set[str]] = {}  # by instance, those whose cost changes once it is solved

    def __contains__(self, config_id: str) -> bool:
        return config_id in self._runs or config_id in self._in_progress or config_id in self.archive

    @property
    def tried(self) -> int:
        """Roughly how many configurations have results."""
        return max(len(self._runs), len(self.archive))

    def config_ids(self) -> set[str]:
        return {*self._runs, *self.archive}

    def add(self, run: Run, config: Config | None = None) -> None:
        """Adds a result. The `config` is known for a new run, but not for one that is read back."""
        self._take_totals(run)
        seconds, solved = self._effort.get(run.instance, (0.0, 0))
        self._effort[run.instance] = (
            seconds + (min(run.runtime, run.cutoff) if run.runtime > 0 else 0.0),
            solved + (run.outcome == SOLVED),
        )
        kind = run.instance, run.seed, run.cutoff, run.status, run.outcome
        number = self._kind_numbers.setdefault(kind, len(self._kinds))
        if number == len(self._kinds):
            self._kinds.append(kind)
        own = self._runs.get(run.config_id) or self._runs.setdefault(run.config_id, array("d"))
        if self.objective.needs_curves:
            self._curves[run.config_id, len(own) // 4] = run.numbers
        own.extend((number, run.runtime, run.quality, run.wall_time))
        if (bounds := self._in_progress.get(run.config_id)) and bounds.pop(run[1:3], None) and not bounds:
            del self._in_progress[run.config_id]
        self._note_if_provisional(run)
        self.revise(now=False)
        for follower in self.followers:
            follower.take(run)
        if run.outcome == SOLVED:
            if config:
                self.jury.note_answerer(run.instance, config)
            for config_id in self._provisional.pop(run.instance, ()):
                for follower in self.followers:
                    follower.forget(config_id)

    def revise(self, *, now: bool) -> None:
        """Has all scores worked out anew, if the objective's costs have changed with the runs that have come in."""
        if self.objective.revise(now=now):
            for follower in self.followers:
                follower.forget_all()

    def add_archived(self, runs: Runs) -> None:
        """Counts a DataFrame of runs that `archive` will give out."""
        self._take_totals(runs)

    def _take_totals(self, runs: Runs) -> None:
        self.totals.add(runs, self.objective)
        self.objective.learn(runs)
        is_witness = among(runs.config_id, self.jury.witnesses)
        self.jury.witness_time += reported_time(runs, is_witness & (runs.runtime > 0))
        for instance, status, config_ids in answers(runs, runs.outcome == SOLVED):
            self.jury.add(instance, status, *config_ids)

    def _note_if_provisional(self, run: Run) -> None:
        if self.objective.is_provisional(run):
            self._provisional.setdefault(run.instance, set()).add(run.config_id)

    def add_progress(self, key: RunKey, runtime: float) -> None:
        """A run in progress has reached this runtime."""
        pair = key.instance, key.seed
        self._in_progress.setdefault(key.config_id, {})[pair] = runtime
        for follower in self.followers:
            follower.raise_bound(key.config_id, pair, runtime)

    def runs_of(self, config_id: str) -> Iterator[Run]:
        """The configuration's runs in the order of recording. Only the fields that a cost depends on are filled in."""
        for run in self.archive.get(config_id, ()):
            self._note_if_provisional(run)
            yield run
        numbers = iter(self._runs.get(config_id, ()))
        for place, (number, runtime, quality, wall) in enumerate(zip(numbers, numbers, numbers, numbers, strict=True)):
            run = Run(config_id, *self._kinds[int(number)], runtime, False, quality, "", wall, 0.0, "")
            yield run._replace(numbers=self._curves[config_id, place]) if self._curves else run

    def time_per_solution(self, instance: str, prior: float) -> float:
        """The time that all configurations have spent on the instance, per run that solved it.

        One more run is imagined, which solves it in `prior` seconds. Archived runs do not count.
        """
        seconds, solved = self._effort.get(instance, (0.0, 0))
        return (seconds + prior) / (solved + 1)

    def progress_of(self, config_id: str) -> Mapping[tuple[str, int], float]:
        return self._in_progress.get(config_id, {})
