"""The judge of the original FocusedILS, under which each configuration has its own number of runs."""

from ..space.model import Config
from .context import Search
from .judge import Duel, Judge
from .table import BETTER, TIE
from .want import Step


class DominanceJudge(Judge):
    """A dominates B if it has at least as many runs, and is no worse on B's."""

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._levels = {config_id: len(record.costs) for config_id, record in self.table.records.items()}
        self._tried = 0

    def level(self, config: Config) -> int:
        return max(1, self._runs(config))

    def _runs(self, config: Config) -> int:
        if config.id not in self._levels and config.id in self.table.archive:
            self._levels[config.id] = self.table.finished(config.id)
        return min(self._levels.get(config.id, 0), self.search.phase.n)

    def _grant(self, n: int, *configs: Config) -> None:
        """The incumbent is the yardstick for capping, so none has more runs than it."""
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
        """Bonus runs: as many as configurations were tried since the last improvement."""
        self._grant(min(self._runs(winner) + self._tried, self.search.phase.n), winner)
        self._tried = 0
        yield from self.measure(self.search.state.incumbent, winner)

    def notice(self, config: Config) -> None:
        if self.level(config) >= self.level(self.search.state.incumbent):
            super().notice(config)

    def challenge_incumbent(self, config: Config) -> Step[None]:
        if (yield from self.better(config, self.search.state.incumbent)):
            self.search.crown(config, self.level(config))
