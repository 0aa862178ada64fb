"""Work for slots that would idle: the runs that the ILS is most likely to want next."""

import math
from collections.abc import Iterator

from ..space.model import Config
from . import moves
from .judge import Judge
from .table import WORSE
from .want import Need


class Lookahead:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._search, self._table = judge, judge.search, judge.table
        self.descending = False
        self._guess: tuple[str, int] | None = None
        self._start = judge.search.start
        self._listed: dict[str, Config] = {}
        self._waiting: Iterator[Config] = iter(())

    def needs(self) -> Iterator[Need]:
        """In a descent, the next round as it would be if this one ended here. Between descents, the coming one."""
        search, table, state = self._search, self._table, self._search.state
        home, n = state.home, state.fidelity
        if self.descending:
            if table.compare(state.current.id, home.id, self._judge.level(state.current)) not in (WORSE, None):
                home = state.current
            n = moves.next_fidelity(search)
        if search.scenario.approach == "paramils":
            yield from self._further_runs()
        ceiling = self._judge.ceiling(max(1, min(n, table.finished(state.incumbent.id))))
        yield Need(state.incumbent, n)
        self._foresee(home)
        for config in dict.fromkeys([home, self._start]):
            if config != state.incumbent and not table.exceeds(config.id, n, ceiling):
                yield Need(config, n, ceiling)
        limit = min(ceiling, table.bar(self._start.id, n)) if search.scenario.pruning else math.inf
        for config in self._neighbours():
            if table.finished(config.id) >= n or table.exceeds(config.id, n, limit):
                del self._listed[config.id]
            else:
                yield Need(config, n, limit)

    def _further_runs(self) -> Iterator[Need]:
        """Dominance asks for one run at a time of whichever configuration is ahead."""
        state = self._search.state
        for config in dict.fromkeys([*self._judge.promising(), state.current, state.incumbent]):
            n = min(2 * self._judge.level(config) + 1, self._search.phase.n)
            yield Need(config, n)

    def _foresee(self, home: Config) -> None:
        state = self._search.state
        round_ = state.round + self.descending
        guess = (home if self.descending else state.current).id, round_
        if guess != self._guess:
            self._guess, self._listed = guess, {}
            self._start = moves.round_start(self._search, home, round_) if self.descending else state.current
            self._waiting = moves.neighbours(self._search, self._start, round_)

    def _neighbours(self) -> Iterator[Config]:
        yield from list(self._listed.values())
        for config in self._waiting:
            self._listed[config.id] = config
            yield config
