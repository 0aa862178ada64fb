"""Which of the winner's changes matter: a greedy walk from the start to the winner, one change at a time.

Every decision follows from the recorded results, so an interrupted walk needs no state of its own.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ..history.comparison import Comparison
from ..records import ABLATION
from ..space.model import Config, Space
from .want import Step, finish

# After the first step only this many changes are measured again, those that looked best when last tried.
RETRIED = 4
KEPT_GAIN = 0.95


class Change(NamedTuple):
    values: dict[str, str]  # more than one only where no single change is allowed
    score: float  # once it and all before it are made
    share: float  # of the whole gain


class Ablation(NamedTuple):
    start_score: float
    path: list[Change]
    enough: dict[str, str]  # few changes that keep most of the gain
    enough_score: float
    n_runs: int


class Walk:
    def __init__(self, space: Space, start: Config, winner: Config, results: Comparison) -> None:
        self._space, self._start, self._winner, self._results = space, start, winner, results
        self._n = len(results.pairs)

    def _measure(self, configs: Iterable[Config]) -> Step[None]:
        return finish(self._results, list(configs), ABLATION)

    def _score(self, config: Config) -> float:
        return self._results.score(config.id, self._n)

    def _level(self, config: Config) -> float:
        """The score on a scale on which gains add up. For runtimes, whose gains multiply, that is the logarithm."""
        score = self._score(config)
        return score if self._results.objective.quality else math.log(score + 1e-6)

    def _rank(self, config: Config) -> tuple[int, float]:
        return self._results[config.id].crashes(self._n), self._level(config)

    def _kept(self, config: Config) -> float:
        gain = self._level(self._start) - self._level(self._winner)
        return (self._level(self._start) - self._level(config)) / gain if gain > 0 else math.nan

    def run(self) -> Step[Ablation]:
        here, path = self._start, []
        left = {name: value for name, value in self._winner.active.items() if value != here.values[name]}
        gains: dict[str, tuple[int, float]] = {}
        yield from self._measure([here, self._winner])
        while left:
            options = {name: self._space.change(here, {name: left[name]}) for name in left if name in here.active}
            options = {name: config for name, config in options.items() if not self._space.forbids(config)}
            again = sorted(options.keys() & gains.keys(), key=lambda name: (gains[name], name))[:RETRIED]
            tried = [name for name in options if name not in gains] + again
            yield from self._measure(options[name] for name in tried)
            for name in tried:
                crashes, level = self._rank(options[name])
                gains[name] = crashes, level - self._level(here)
            names = [min(tried, key=lambda name: self._rank(options[name]))] if tried else list(left)
            values = {name: left.pop(name) for name in names}
            before, here = here, self._space.change(here, values)
            path.append(Change(values, self._score(here), self._kept(here) - self._kept(before)))
        enough = yield from self._smallest(path)
        smallest = self._space.change(self._start, enough)
        return Ablation(self._score(self._start), path, enough, self._score(smallest), self._n)

    def _suffices(self, config: Config) -> bool:
        return self._kept(config) >= KEPT_GAIN and self._rank(config)[0] <= self._rank(self._winner)[0]

    def _smallest(self, path: list[Change]) -> Step[dict[str, str]]:
        """The shortest beginning of the path that keeps the gain, less each change that it then can do without."""
        space, start = self._space, self._start
        if self._rank(start) <= self._rank(self._winner):
            return {}
        chosen: dict[str, str] = {}
        for change in path:
            chosen |= change.values
            if self._suffices(space.change(start, chosen)):
                break
        for name in reversed(list(chosen)):
            rest = {other: value for other, value in chosen.items() if other != name}
            if not space.forbids(config := space.change(start, rest)):
                yield from self._measure([config])
                chosen = rest if self._suffices(config) else chosen
        return chosen
