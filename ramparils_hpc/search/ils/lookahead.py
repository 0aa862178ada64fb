"""Work for slots that would idle: the runs that the ILS is most likely to want next."""

import math
from collections.abc import Iterator

from ...history.comparison import WORSE
from ...space.model import Config
from ..judge import Judge
from ..want import Need
from .moves import Moves


class Lookahead:
    def __init__(self, judge: Judge, moves: Moves) -> None:
        self._judge, self._search, self._results = judge, moves.search, judge.results
        self._moves = moves
        self.descending = False
        self._guess: tuple[str, int] | None = None
        self._start = judge.search.start
        self._listed: dict[str, Config] = {}
        self._waiting: Iterator[Config] = iter(())

    def needs(self) -> Iterator[Need]:
        """The runs of the next round: during a descent, as that round would be if this one ended here."""
        search, results, state = self._search, self._results, self._search.state
        home, n = state.home, state.fidelity
        if self.descending:
            if results.compare(state.current.id, home.id, self._judge.level(state.current)) not in (WORSE, None):
                home = state.current
            n = self._moves.next_fidelity()
        yield from self._judge.foresee()
        ceiling = self._judge.ceiling(max(1, min(n, results.finished(state.incumbent.id))))
        yield Need(state.incumbent, n)
        self._foresee(home)
        for config in dict.fromkeys([home, self._start]):
            if config != state.incumbent and not results.exceeds(config.id, n, ceiling):
                yield Need(config, n, ceiling)
        limit = min(ceiling, results.bar(self._start.id, n)) if search.scenario.pruning else math.inf
        for config in self._neighbours():
            if results.finished(config.id) >= n or results.exceeds(config.id, n, limit):
                del self._listed[config.id]
            else:
                yield Need(config, n, limit)

    def _foresee(self, home: Config) -> None:
        state = self._search.state
        round_ = state.round + self.descending
        guess = (home if self.descending else state.current).id, round_
        if guess != self._guess:
            self._guess, self._listed = guess, {}
            self._start = self._moves.round_start(home, round_) if self.descending else state.current
            self._waiting = self._moves.neighbours(self._start, round_)

    def _neighbours(self) -> Iterator[Config]:
        yield from list(self._listed.values())
        for config in self._waiting:
            self._listed[config.id] = config
            yield config
