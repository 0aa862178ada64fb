"""What the search needs in order to go on, and what it tells of its course."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..space.model import Config

SEARCH, CONFIRM, DONE, BROKEN = "search", "confirm", "done", "broken"


class Finalist(NamedTuple):
    config: Config
    lost_on: int  # the runs on which it lost its place; fewer than these cannot give it back


Finalists = tuple[Finalist, ...]


@dataclass(frozen=True)
class State:
    """A row of state.csv. The search can be entered from the top with any of them."""

    incumbent: Config
    home: Config
    current: Config
    repeat: int = 0
    step: int = 0
    stage: str = SEARCH
    budget: str = ""  # the limits under which the stage began; others reopen the search
    exhausted: bool = False
    phase: int = 0
    round: int = 0
    fidelity: int = 0  # 0 until the phase has begun
    order: str = ""  # the positions from which the first tasks were taken, if they have been reordered
    probed: bool = False
    moved: bool = False  # in this round
    improved: bool = False  # the incumbent, in this round
    failures: int = 0
    gated: int = 0
    evals: int = 0
    capped: int = 0
    finalists: Finalists = ()  # during the final race
    noise: float = 0.0  # the relative spread of a solver that was declared deterministic and is not
    rematch: bool = False  # results were voided, so the latest incumbents have to meet again

    @property
    def positions(self) -> list[int]:
        return [int(float(position)) for position in self.order.split()]  # pandas saves a lone 0 as 0.0


class Reign(NamedTuple):
    """A configuration became the incumbent, with this score on this many runs."""

    config: Config
    score: float
    n_runs: int


class Score(NamedTuple):
    """A lower bound unless all n runs have finished."""

    value: float
    finished: int
    n: int

    def __str__(self) -> str:
        return f"{self.value:.6f}" if self.finished == self.n else f">{self.value:.6f} ({self.finished}/{self.n})"


class Event(NamedTuple):
    kind: str
    facts: dict[str, Any]
