"""What the ILS saves beside the incumbent."""

from dataclasses import dataclass, replace

from ...space.model import Config
from ..state import State


@dataclass(frozen=True, kw_only=True)
class IlsState(State):
    round: int = 0
    probed: bool = False  # the random probes have been tried
    moved: bool = False  # the descent of this round has made a move
    improved: bool = False  # the incumbent has changed in this round
    failures: int = 0  # local optima in a row that were not accepted
    gated: int = 0  # rounds in which the start and all its neighbours were capped
    home: Config  # the home base, from which each round starts with a perturbation
    current: Config  # where the descent is

    def with_incumbent(self, config: Config) -> IlsState:
        return replace(self, incumbent=config, improved=True)

    def centred(self) -> IlsState:
        return replace(self, home=self.incumbent, current=self.incumbent)

    def at_start_of_phase(self) -> IlsState:
        return replace(super().at_start_of_phase(), failures=0, moved=False)

    def counts(self) -> dict[str, int]:
        return {"rounds": self.round, "gated": self.gated}
