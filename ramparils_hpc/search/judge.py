"""How a challenger is judged: on the same runs as the configuration that it challenges, with capping."""

import math
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any

from ..history.comparison import BETTER, TIE, WORSE
from ..space.model import Config
from .search import Search
from .want import Need, Step

type Duel[T] = Generator[list[Need], None, T]  # one comparison: it yields the runs that it needs until it has a verdict


@dataclass(slots=True)
class _Contender:
    config: Config
    duel: Duel[bool]
    needs: list[Need]
    missing: int = 0


class Judge:
    """Gives every configuration the same number of runs: `n`, or else the search's fidelity."""

    def __init__(self, search: Search[Any], n: int = 0) -> None:
        self.search, self.results, self._n = search, search.results, n
        self.waited = False  # whether any comparison has needed a new run
        self._field: list[_Contender] = []

    def level(self, config: Config) -> int:
        """The runs on which the configuration is scored."""
        return int(self._n or self.search.state.fidelity)

    def ceiling(self, n: int) -> float:
        """The aggressive bound: `bound_multiplier` times the incumbent's score, measured from the least cost."""
        scenario, floor = self.search.scenario, self.results.objective.floor
        if not scenario.pruning or floor == -math.inf:
            return math.inf
        return floor + scenario.bound_multiplier * (self.results.bar(self.search.state.incumbent.id, n) - floor)

    def limit(self, config: Config, n: int) -> float:
        """The score above which the configuration is capped. The incumbent never is."""
        return math.inf if config == self.search.state.incumbent else self.ceiling(n)

    def is_capped(self, config: Config) -> bool:
        n = self.level(config)
        return self.results.exceeds(config.id, n, self.limit(config, n))

    def measure(self, *configs: Config) -> Step[None]:
        """Runs each configuration until it has its score or is capped."""
        while needs := [need for config in configs for need in self._open(config, self.level(config))]:
            self.waited = True
            yield self.search.want(needs)

    def _open(self, config: Config, n: int) -> list[Need]:
        limit = self.limit(config, n)
        settled = self.results.finished(config.id) >= n or self.results.exceeds(config.id, n, limit)
        return [] if settled else [Need(config, n, limit)]

    def settle(self, rival: Config, holder: Config, n: int) -> Duel[int]:
        """How the rival compares on n runs. Under pruning it is stopped once it cannot win, or is over the ceiling."""
        search, results, pruning = self.search, self.results, self.search.scenario.pruning
        while not search.refuted(rival.id):
            yardstick = self._open(search.state.incumbent, n) if pruning else []
            complete = results.finished(rival.id) >= n
            limit = min(self.limit(rival, n), results.bar(holder.id, n)) if pruning else math.inf
            if results.exceeds(rival.id, n, limit):
                search.tally(capped=not complete)
                break
            if complete and not yardstick and (pruning or results.finished(holder.id) >= n):
                order = BETTER if search.refuted(holder.id) else results.compare(rival.id, holder.id, n)
                if order is not None:
                    return order
            own = [] if complete else [Need(rival, n, limit)]
            # The rival is within its limit, so a holder is only left unfinished once it is provably worse.
            theirs = self._open(holder, n) or ([Need(holder, n)] if complete and not yardstick else [])
            yield yardstick + theirs + own
        return WORSE

    def duel(self, rival: Config, holder: Config, ties: bool) -> Duel[bool]:
        """Whether the rival beats the holder, or with `ties` at least equals it."""
        order = yield from self.settle(rival, holder, self.level(holder))
        return order == BETTER or (ties and order == TIE)

    def better(self, rival: Config, holder: Config, *, ties: bool = False) -> Step[bool]:
        if rival == holder:
            return ties
        return (yield from self.first_better([rival], holder, ties=ties)) is not None

    def first_better(self, rivals: Iterable[Config], holder: Config, *, ties: bool = False) -> Step[Config | None]:
        """The first rival that proves better than the holder.

        As many are judged at once as it takes to fill the slots.
        """
        search, waiting = self.search, iter(rivals)
        field: list[_Contender] = []
        while True:
            self.notice(holder)
            changed = self.results.changed
            everyone = holder.id in changed or search.state.incumbent.id in changed
            standing, field, missing = iter(field), [], 0
            while contender := next(standing, None) or (
                missing <= search.setting.width and self._enter(waiting, holder, ties)
            ):
                if everyone or not contender.needs or contender.config.id in changed:
                    won = self._advance(contender)
                    if won:
                        return contender.config
                    if won is not None:
                        continue
                field.append(contender)
                missing += contender.missing
            if not field:
                return None
            self.waited, self._field = True, field
            yield search.want(need for contender in field for need in contender.needs)

    def foresee(self) -> Iterable[Need]:
        """Runs that the comparisons in progress are likely to want next, for slots that would idle."""
        return ()

    def _enter(self, waiting: Iterable[Config], holder: Config, ties: bool) -> _Contender | None:
        for rival in waiting:
            self.search.tally(evals=1)
            return _Contender(rival, self.duel(rival, holder, ties), [])
        return None

    def _advance(self, contender: _Contender) -> bool | None:
        try:
            contender.needs = next(contender.duel)
        except StopIteration as verdict:
            return bool(verdict.value)
        config, n, _ = contender.needs[-1]
        contender.missing = self.results.count_missing(config.id, n) if config == contender.config else 1
        return None

    def notice(self, config: Config) -> None:
        """Makes the configuration the incumbent if the runs at hand already show it to be better."""
        search, n = self.search, self.level(config)
        best = search.state.incumbent
        measured = config != best and min(self.results.finished(config.id), self.results.finished(best.id)) >= n
        if measured and self.results.compare(config.id, best.id, n) == BETTER and not search.refuted(config.id):
            search.set_incumbent(config, n)

    def challenge_incumbent(self, config: Config) -> Step[None]:
        yield from self.measure(config)
        self.notice(config)

    def reward(self, winner: Config) -> Step[None]:
        """Called for each move of a descent."""
        yield from ()
