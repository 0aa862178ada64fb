"""`repeats`: independent searches that take turns at the slots, and share what they measure."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from ..records import Run, RunKey
from ..space.model import Config
from .context import Search
from .want import Request, Step, Want


class Team:
    """The first search leads: it holds the final race, and the result."""

    def __init__(self, searches: Sequence[Search]) -> None:
        self.searches, self.lead = searches, searches[0]
        self._asker: dict[RunKey, Search] = {}
        self.lead.others = searches[1:]
        for search in searches:
            search.budget = self.lead.budget

    def observe(self, run: Run, config: Config | None = None) -> None:
        """A model learns from its own search's runs alone, or the searches would all follow the same hunch."""
        asker = self._asker.pop(run.key, None) if self._asker else None
        for search in self.searches:
            search.observe(run, config if asker in (None, search) else None)

    def share(self, slots: int, width: int) -> None:
        for search in self.searches:
            search.slots, search.width = (-(-total // len(self.searches)) for total in (slots, width))

    def together(self, steps: Sequence[Step[None]]) -> Step[None]:
        if len(steps) == 1:
            yield from steps[0]
            return
        going = dict(zip(self.searches, steps, strict=True))
        while wants := {search: want for search, step in going.items() if (want := next(step, None))}:
            going = {search: going[search] for search in wants}
            first = self.lead.finished % len(wants)  # with few slots, none may always be last
            turns = [*wants.items()][first:] + [*wants.items()][:first]
            yield Want(
                _alternate([self._claim(search, want.runs) for search, want in turns]),
                lambda key, wants=wants: any(want.keeps(key) for want in wants.values()),  # type: ignore[misc]
                _alternate([want.spare for _, want in turns]),
            )

    def _claim(self, search: Search, requests: Iterable[Request]) -> Iterator[Request]:
        for request in requests:
            if search.memory:
                self._asker[request.key] = search
            yield request


def _alternate(lists: Sequence[Iterable[Request]]) -> Iterator[Request]:
    seen = set()
    for requests in zip_longest(*lists):
        for request in requests:
            if request and request.key not in seen:
                seen.add(request.key)
                yield request
