"""Which of the winner's changes matter: a greedy walk from the start to the winner, one change at a time.

Every decision follows from the recorded results, so an interrupted walk needs no state of its own.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ..history.comparison import Comparison
from ..records import ABLATION
from ..space.model import Config, Space
from .want import Step, finish

# After the first step only this many changes are measured again, those that looked best when last tried.
RETRIED = 4
KEPT_GAIN = 0.95
FEWEST_PAIRS = 20  # a tight budget shortens each measurement to this, before it leaves changes unmeasured


class Change(NamedTuple):
    values: dict[str, str]  # more than one where no single change is allowed, or the budget has run out
    score: float  # once it and all before it are made
    share: float  # of the whole gain
    gain: float = math.nan  # over the step before: a ratio for runtimes, and otherwise a difference
    interval: tuple[float, float] | None = None


class Ablation(NamedTuple):
    start_score: float
    path: list[Change]
    enough: dict[str, str]  # few changes that keep most of the gain
    enough_score: float
    n_runs: int  # of each configuration
    total_runs: int = 0


def changes_of(start: Config, winner: Config) -> dict[str, str]:
    return {name: value for name, value in winner.active.items() if value != start.values[name]}


def most_configs(changes: int) -> int:
    """How many configurations a walk over that many changes can need."""
    return min(2**changes + 1, 2 + (RETRIED + 2) * changes)


def pairs_within(budget: int, wanted: int, changes: int) -> int:
    """On how many pairs each configuration is measured, if the walk may take `budget` runs."""
    return max(1, min(wanted, max(FEWEST_PAIRS, budget // most_configs(changes)), budget // (2 + min(changes, 6))))


class Walk:
    def __init__(
        self,
        space: Space,
        start: Config,
        winner: Config,
        results: Comparison,
        budget: float = math.inf,
        predict_gains: Callable[[], Mapping[str, float]] = dict,
    ) -> None:
        """If the `budget` of runs cannot pay for all changes, those with the highest predicted gains are measured."""
        self._space, self._start, self._winner, self._results = space, start, winner, results
        self._n, self._predict_gains = len(results.pairs), predict_gains
        self._most, self._measured = budget / self._n, {start, winner}

    def _measure(self, configs: Iterable[Config]) -> Step[None]:
        listed = list(configs)
        self._measured.update(listed)
        yield from finish(self._results, listed, ABLATION)
        self._results.history.revise(now=True)

    @property
    def _room(self) -> float:
        """For how many more configurations the budget pays."""
        return self._most - len(self._measured)

    def _shown(self, config: Config) -> float:
        return float(self._results.objective.shown(self._results.score(config.id, self._n), self._n))

    def _level(self, config: Config) -> float:
        """The score on a scale on which gains add up. For runtimes, whose gains multiply, that is the logarithm."""
        score, objective = self._results.score(config.id, self._n), self._results.objective
        return score if objective.quality or objective.counts_solved else math.log(score + 1e-6)

    def _rank(self, config: Config) -> tuple[int, float]:
        return self._results[config.id].crashes(self._n), self._level(config)

    def _kept(self, config: Config) -> float:
        gain = self._level(self._start) - self._level(self._winner)
        return (self._level(self._start) - self._level(config)) / gain if gain > 0 else math.nan

    def run(self) -> Step[Ablation]:
        here, steps = self._start, []
        left = changes_of(here, self._winner)
        affordable = self._affordable(left)
        gains: dict[str, tuple[int, float]] = {}
        yield from self._measure([here, self._winner])
        while left:
            names = [name for name in affordable if name in left and name in here.active]
            options = {name: self._space.change(here, {name: left[name]}) for name in names}
            options = {name: config for name, config in options.items() if not self._space.forbids(config)}
            again = sorted(options.keys() & gains.keys(), key=lambda name: (gains[name], name))[:RETRIED]
            tried = [name for name in options if name not in gains] + again
            tried = tried[: int(min(max(self._room, 0), len(tried)))]
            yield from self._measure(options[name] for name in tried)
            for name in tried:
                crashes, level = self._rank(options[name])
                gains[name] = crashes, level - self._level(here)
            names = [min(tried, key=lambda name: self._rank(options[name]))] if tried else list(left)
            values = {name: left.pop(name) for name in names}
            steps.append((values, here, here := self._space.change(here, values)))
        enough = yield from self._smallest([values for values, _, _ in steps])
        path = [Change(values, self._shown(to), self._kept(to) - self._kept(before)) for values, before, to in steps]
        smallest, total = self._space.change(self._start, enough), len(self._measured) * self._n
        return Ablation(self._shown(self._start), path, enough, self._shown(smallest), self._n, total)

    def _affordable(self, changes: Mapping[str, str]) -> list[str]:
        """The changes to try alone. They may take half of the budget, and the later steps get the rest."""
        if 2 * len(changes) <= self._room or most_configs(len(changes)) <= self._most + 1:
            return list(changes)
        gains = self._predict_gains()
        return sorted(changes, key=lambda name: -gains.get(name, 0.0))[: int(max(self._room + 1, 0) // 2)]

    def _suffices(self, config: Config) -> bool:
        return self._kept(config) >= KEPT_GAIN and self._rank(config)[0] <= self._rank(self._winner)[0]

    def _smallest(self, path: list[dict[str, str]]) -> Step[dict[str, str]]:
        """The shortest beginning of the path that keeps the gain, less each change that it then can do without."""
        space, start = self._space, self._start
        if self._rank(start) <= self._rank(self._winner):
            return {}
        chosen: dict[str, str] = {}
        for values in path:
            chosen |= values
            if self._suffices(space.change(start, chosen)):
                break
        for name in reversed(list(chosen)):
            rest = {other: value for other, value in chosen.items() if other != name}
            config = space.change(start, rest)
            if (self._room >= 1 or config in self._measured) and not space.forbids(config):
                yield from self._measure([config])
                chosen = rest if self._suffices(config) else chosen
        return chosen
