"""The last resort of a search that finds nothing new: going through the space in order."""

from itertools import islice
from typing import Any

from .judge import Judge
from .search import Search
from .want import Step, Want

BATCH = 200


class Sweep:
    def __init__(self, search: Search[Any]) -> None:
        self._search, self._left = search, iter(search.space)

    def advance(self) -> Step[bool]:
        """Judges some more configurations on all runs. Returns whether they were the last."""
        search = self._search
        judge, batch = Judge(search, search.phase.n), list(islice(self._left, BATCH))
        rivals = [config for config in batch if not search.space.forbids(config)]
        while winner := (yield from judge.first_better(rivals, search.state.incumbent)):
            search.move_to(winner, search.phase.n)
        if not judge.waited:
            yield Want()
        return len(batch) < BATCH
