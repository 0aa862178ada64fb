"""The challengers: those with runs in progress, those that wait for more, and those that may get another chance."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from ...space.model import Config
from ...target.curve import Curve
from ..search import Search
from ..state import State
from . import constants
from .profile import Profile
from .selector import Selector


class Trial(Enum):
    """What a challenger's latest run is for."""

    FIRST = auto()  # a first look, on a quick pair
    RACE = auto()  # a probe on a hard pair, or one more of the incumbent's runs
    EXTENSION = auto()  # a stopped run of the incumbent or its predecessor, done again for longer


@dataclass(slots=True)
class Challenger:
    config: Config
    trial: Trial = Trial.RACE
    open: dict[int, float | None] = field(default_factory=dict)  # the positions asked for, with their caps
    edge: float = 0.0  # how much better than the incumbent it is expected to be
    paces: dict[int, Curve] = field(default_factory=dict)  # of those runs, if the solver is an anytime one
    final: bool = False  # all of the incumbent's runs have been asked for


class Field:
    """Ranks the challengers against the incumbent's `profile`, which has to be set before it is used."""

    profile: Profile

    def __init__(self, search: Search[State], selector: Selector) -> None:
        self._search, self._results, self._selector = search, search.results, selector
        self.running: dict[str, Challenger] = {}
        self.shortlist: dict[str, Challenger] = {}
        self.bench: dict[str, Config] = {}  # the latest that lost narrowly or late; more pairs may turn that around
        self._standard = 0.0  # the incumbent's estimate

    def measure_against(self, profile: Profile) -> None:
        self.profile, self._standard = profile, self._selector.estimate(self._search.state.incumbent)

    def entry(self, config: Config) -> Challenger:
        return self.running.get(config.id) or self.shortlist.get(config.id) or Challenger(config)

    def is_barred(self, config: Config) -> bool:
        return config == self._search.state.incumbent or self._search.refuted(config.id)

    def rank(self, challenger: Challenger) -> None:
        """Puts the challenger on the shortlist if it looks better than the incumbent, and otherwise drops it."""
        config, shortlist = challenger.config, self.shortlist
        advantage = self._standard - self._selector.estimate(config)
        is_poor = challenger.trial is Trial.FIRST and advantage < 0 and not self.profile.has_solved_hard(config.id)
        is_out = is_poor or self.is_barred(config)
        edge = -math.inf if is_out else self.profile.edge(config.id, advantage)
        challenger.edge = edge - self.profile.margin(config.id) if edge > 0 else edge
        # Once all its runs are under way, only the real objective can put it out.
        if is_out or (challenger.edge < 0 and not challenger.final):
            was_racing = shortlist.pop(config.id, None) is not None and challenger.trial is not Trial.EXTENSION
            if was_racing:
                challenger.open.clear()
            if edge > 0 or (was_racing and len(self._results[config.id]) > constants.BENCH_SHARE * self.profile.n):
                self.seat(config)
            return
        shortlist[config.id] = challenger
        if len(shortlist) > constants.SHORTLIST + self._search.setting.slots // 8:
            waiting = [c for c in shortlist.values() if not c.open] or [challenger]
            del shortlist[min(waiting, key=lambda c: c.edge).config.id]

    def seat(self, config: Config) -> None:
        self.bench.pop(config.id, None)
        self.bench = dict([*self.bench.items(), (config.id, config)][-constants.BENCH :])

    def leaders(self) -> list[Challenger]:
        """The shortlist, with the next in line last. The nearer one is to its last run, the less edge it needs."""

        def priority(challenger: Challenger) -> tuple[bool, float]:
            left = max(0, 1 - len(self._results[challenger.config.id]) / self.profile.n)
            return challenger.final, challenger.edge / (left + constants.LAST_STRETCH)

        return sorted(self.shortlist.values(), key=priority)

    def is_complete(self, config: Config) -> bool:
        """Whether it has done all of the incumbent's runs."""
        record, profile = self._results[config.id], self.profile
        return len(record) + len(record.bounds) >= profile.n and not profile.untried(config.id, self._selector.rng)
