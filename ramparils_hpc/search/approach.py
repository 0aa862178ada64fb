"""What an approach provides. `choices.APPROACHES` lists those that there are."""

from abc import ABC, abstractmethod
from typing import ClassVar

from ..records import Run
from ..space.model import Config, Space
from .search import Search
from .state import State
from .want import Step


class Approach[S: State](ABC):
    """The base of all search strategies. An instance lives as long as its search. Only `run` has to be written."""

    state_type: ClassVar[type[State]] = State

    def __init__(self, search: Search[S]) -> None:
        self.search = search

    @abstractmethod
    def run(self) -> Step[None]:
        """Yields the runs that are wanted now, and is resumed whenever results have come in.

        It must not return unless every configuration has been tried, since the tuner takes a return to mean that. The
        tuner abandons it when the budget is spent, and calls it anew after a resume, in each phase of deepening, and
        when the incumbent has given a wrong answer.
        """

    @classmethod
    def memory(cls, space: Space) -> int:
        """How many of the latest runs `observe` is given again after a resume."""
        return 0

    def observe(self, run: Run, config: Config) -> None:  # noqa: B027
        """Takes in a result, for an approach that learns from more than `search.results` holds."""

    def challengers(self) -> list[Config]:
        """Configurations that might yet have replaced the incumbent, and so deserve a place in the final race."""
        return []

    def fidelity_after(self, n: int) -> int:
        """The fidelity to go on with when time is added to a run whose winner's runs lie within the first n."""
        return self.search.state.fidelity
