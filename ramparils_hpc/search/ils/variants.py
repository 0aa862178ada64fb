"""The approaches that are the ILS with one part changed."""

from ...space.model import Config
from ..want import Step
from .dominance import DominanceJudge
from .loop import Ils
from .moves import Moves


class _FocusedMoves(Moves):
    def first_fidelity(self) -> int:
        return self.scenario.initial_fidelity

    def next_fidelity(self) -> int:
        state = self.search.state
        return min(state.fidelity + self.scenario.fidelity_step * (not state.improved), self.search.phase.n)


class FocusedIls(Ils):
    """RamParILS's search: the fidelity starts low, and grows after each round that left the incumbent unchanged."""

    moves_type = _FocusedMoves


class _DominanceMoves(Moves):
    def first_fidelity(self) -> int:
        return 1


class ParamIls(Ils):
    """The FocusedILS of ParamILS, in which each configuration has its own number of runs."""

    moves_type, judge_type = _DominanceMoves, DominanceJudge


class _RandomMoves(Moves):
    def round_start(self, home: Config, round_: int) -> Config:
        return self.search.space.random(self.search.rng("perturbation", round_), home)

    def restart_reason(self, failures: int) -> None:
        return None


class RandomRestarts(Ils):
    """A baseline: each round descends from a random configuration."""

    moves_type = _RandomMoves

    def accept(self, optimum: Config) -> Step[bool]:
        yield from ()
        return True
