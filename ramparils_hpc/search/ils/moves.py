"""The random choices of the ILS. Each follows from the seed and the round, so the lookahead can foresee it."""

from collections.abc import Iterator

from ...space.model import Config
from ..search import Search
from .state import IlsState


class Moves:
    """How BasicILS moves from round to round. Its fidelity never changes; the other variants subclass this."""

    def __init__(self, search: Search[IlsState]) -> None:
        self.search, self.scenario = search, search.scenario

    def first_fidelity(self) -> int:
        return self.search.phase.n

    def next_fidelity(self) -> int:
        """The fidelity of the round after this one."""
        return min(self.search.state.fidelity, self.search.phase.n)

    def neighbours(self, config: Config, round_: int) -> Iterator[Config]:
        return self.search.space.neighbours(config, self.search.rng("descent", round_, config.id))

    def round_start(self, home: Config, round_: int) -> Config:
        """Where the round's descent starts: a perturbation of the home base."""
        rng = self.search.rng("perturbation", round_)
        return self.search.space.walk(home, self.scenario.perturbation_strength, rng)

    def restart_reason(self, failures: int) -> str | None:
        """Why the home base should be moved after this round, if it should."""
        if 0 < self.scenario.restart_failures <= failures:
            return "stagnation"
        chance = self.search.rng("restart?", self.search.state.round).random()
        return "probability" if chance < self.scenario.restart_probability else None

    @property
    def restart_strength(self) -> int:
        return self.scenario.restart_strength or 2 * self.scenario.perturbation_strength

    def restart_point(self) -> Config:
        search = self.search
        rng, incumbent = search.rng("restart", search.state.round), search.state.incumbent
        if self.scenario.restart_target == "random":
            return search.space.random(rng, incumbent)
        return search.space.walk(incumbent, self.restart_strength, rng)
