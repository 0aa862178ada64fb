"""`approach: racing`."""

from collections import deque

from ...records import Run
from ...space.model import Config, Space
from ..approach import Approach
from ..search import Search
from ..state import State
from ..want import Step
from .constants import MEMORY, MEMORY_CELLS
from .intensifier import Intensifier
from .selector import Selector


class Racing(Approach[State]):
    """The selector proposes challengers from a surrogate, and the intensifier races them against the incumbent."""

    def __init__(self, search: Search[State]) -> None:
        super().__init__(search)
        self._unseen: deque[tuple[Run, Config]] = deque(maxlen=self.memory(search.space))
        self._selector: Selector | None = None
        self._intensifier: Intensifier | None = None

    @classmethod
    def memory(cls, space: Space) -> int:
        return min(MEMORY, MEMORY_CELLS // len(space.parameters))

    def observe(self, run: Run, config: Config) -> None:
        self._unseen.append((run, config))

    def run(self) -> Step[None]:
        """The race starts anew each time, but the selector keeps what it has learnt."""
        search = self.search
        if self._selector:
            self._selector.reconsider()
        else:
            self._selector = Selector(search, search.rng("racing", search.state.step), self._unseen)
        self._intensifier = Intensifier(search, self._selector)
        return self._intensifier.run()

    def challengers(self) -> list[Config]:
        return self._intensifier.best_challengers() if self._intensifier else []

    def fidelity_after(self, n: int) -> int:
        """The fidelity after added time. To replace the winner, a challenger must beat it on all that it won on."""
        return max(self.search.state.fidelity, min(n, self.search.phase.n))
