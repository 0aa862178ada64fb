"""The judge of the original FocusedILS, under which each configuration has its own number of runs."""

from collections.abc import Iterator
from typing import Any

from ...history.comparison import BETTER, TIE
from ...space.model import Config
from ..judge import Duel, Judge
from ..search import Search
from ..want import Need, Step


class DominanceJudge(Judge):
    """Compares as ParamILS does: A dominates B if it has at least as many runs, and is no worse on B's runs."""

    def __init__(self, search: Search[Any]) -> None:
        super().__init__(search)
        self._levels: dict[str, int] = {}
        self._earlier = search.setting.history.config_ids()  # these begin with the runs that they have
        self._tried = 0

    def level(self, config: Config) -> int:
        return max(1, self._runs(config))

    def _runs(self, config: Config) -> int:
        if config.id not in self._levels and config.id in self._earlier:
            self._levels[config.id] = self.results.finished(config.id)
        return min(self._levels.get(config.id, 0), self.search.phase.n)

    def foresee(self) -> Iterator[Need]:
        """The runs that the comparisons in progress are likely to want next.

        Dominance asks for one run at a time of whichever configuration is ahead, so those will want more.
        """
        state = self.search.state
        survivors = sorted((c.config for c in self._field if self.level(c.config) > 1), key=self.level, reverse=True)
        for config in dict.fromkeys([*survivors, state.current, state.incumbent]):
            yield Need(config, min(2 * self.level(config) + 1, self.search.phase.n))

    def _grant(self, n: int, *configs: Config) -> None:
        """Gives the configurations at least n runs, and the incumbent too, since its runs set the caps."""
        for config in (*configs, self.search.state.incumbent):
            self._levels[config.id] = max(self._runs(config), n)

    def duel(self, rival: Config, holder: Config, ties: bool) -> Duel[bool]:
        while True:
            n = min(self._runs(rival) + 1, self._runs(holder) + 1, self.search.phase.n)
            self._grant(n, rival, holder)
            order = yield from self.settle(rival, holder, n)
            ahead = order == BETTER or (ties and order == TIE)
            if self._runs(holder if ahead else rival) <= n:
                self._tried += 1
                return ahead

    def reward(self, winner: Config) -> Step[None]:
        """Gives the winner of a move bonus runs: as many as configurations were tried since the last improvement."""
        self._grant(min(self._runs(winner) + self._tried, self.search.phase.n), winner)
        self._tried = 0
        yield from self.measure(self.search.state.incumbent, winner)

    def notice(self, config: Config) -> None:
        if self.level(config) >= self.level(self.search.state.incumbent):
            super().notice(config)

    def challenge_incumbent(self, config: Config) -> Step[None]:
        if (yield from self.better(config, self.search.state.incumbent)):
            self.search.set_incumbent(config, self.level(config))
