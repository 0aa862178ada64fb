"""Gives each free slot its next run. There are four kinds, and each has its share of the slot time.

- A *first run* tries a new proposal on a quick pair, mostly to teach the surrogate.
- A *probe* tries a configuration on one of the incumbent's hard pairs, under a short cap.
- A *race run* gives a challenger on the shortlist one more of the incumbent's runs.
- An *extension* does a stopped run again for much longer, to learn what such runs really cost.

Probes and extensions get time only as far as the incumbent's cost is skewed.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ...history.comparison import BETTER
from ...space.model import Config
from ..search import Search
from ..state import State
from . import constants, evidence
from .field import Challenger, Field, Trial
from .proposals import Moves
from .selector import Selector


@dataclass(slots=True)
class Credits:
    """The slot time that each kind of run may still take. First runs earn it for all others, and probes for two."""

    probes: float = 0.0
    races: float = 0.0
    extensions: float = 0.0


class Scheduler:
    def __init__(self, search: Search[State], selector: Selector, field: Field) -> None:
        self._search, self._results, self._selector, self._field = search, search.results, selector, field
        self._moves, self._rng = Moves(search.space, selector.rng), selector.rng
        self._caps = search.scenario.pruning and not search.results.objective.quality
        self._paces = search.scenario.anytime and search.scenario.has_cutoff and search.saves_by_stopping
        self._counts_runs = search.results.objective.quality or not search.has_time_budget
        self._credits, self._extension_time = Credits(), 0.0
        self.reach = 0.0  # the cap of the latest probe of a neighbour

    def fill(self) -> bool:
        """Asks for more runs until there are enough for all slots. Returns whether any is wanted at all."""
        field, credits, width = self._field, self._credits, self._search.setting.width
        wanted = sum(len(challenger.open) for challenger in field.running.values()) + len(field.profile.missing)
        leaders = field.leaders()
        while wanted < width + (width > 1) and (
            (credits.extensions > 0 and self._extend())
            or (credits.races > 0 and self._race(leaders))
            or (credits.probes > 0 and self._probe())
            or self._explore()
            or self._race(leaders)
        ):
            wanted += 1
        return wanted > 0

    def _price(self, seconds: float) -> float:
        """What a run of that length takes from the budget. All are alike under a quality, or a budget of runs."""
        return 1.0 if self._counts_runs else seconds

    def charge_races(self, indices: Iterable[int]) -> None:
        """Charges the incumbent's runs on these pairs."""
        self._credits.races -= sum(self._price(self._selector.duration(index)) for index in indices)

    def settle_extension(self, seconds: float) -> None:
        """Charges what an extension has taken, in place of what it was expected to."""
        self._credits.extensions -= seconds - self._extension_time

    def outlast(self, config: Config, index: int, runtime: float) -> None:
        """Lets the incumbent go on for longer where it was stopped before the time in which a challenger finished.

        Until then the two tie there, so the challenger waits on the bench.
        """
        field, incumbent = self._field, self._search.state.incumbent
        bound, own = self._results[incumbent.id].bounds.get(index, math.inf), field.entry(incumbent)
        if bound <= runtime and index in field.profile.costs and index not in own.open:
            self._ask(own, Trial.EXTENSION, index, min(constants.BEHIND * runtime, self._results.cutoff))
            self._credits.extensions -= self._extension_time
            field.seat(config)

    def _ask(self, challenger: Challenger, trial: Trial, index: int, cap: float) -> None:
        challenger.trial, challenger.open[index] = trial, cap if self._caps else None
        self._field.running[challenger.config.id] = challenger
        # A challenger that has fallen behind on a pair, and still looks good, gets the whole time there.
        is_paced = self._paces and index not in self._selector.behind.get(challenger.config.id, ())
        if is_paced and (trial is not Trial.FIRST or self._rng.random() >= constants.UNPACED_SHARE):
            instance = self._results.pairs[index].instance
            challenger.paces[index] = self._selector.pacemaker.pace(instance, self._results.cutoff)

    def _earn(self, seconds: float) -> None:
        credits, skew, setting = self._credits, self._field.profile.skew, self._search.setting
        ratio = constants.RACING_RATIO + constants.LATE_RATIO * self._search.spent[1] ** 2
        credits.races = min(credits.races + ratio * seconds, max(credits.races, seconds * (setting.slots + 8)))
        credits.extensions += constants.EXTENSION_RATIO * skew * seconds

    def _is_new(self, config: Config, index: int, cap: float) -> bool:
        """Whether the configuration is free to run, and the run would say something new."""
        field, record = self._field, self._results[config.id]
        if config.id in field.running or config.id in field.shortlist or field.is_barred(config):
            return False
        is_untried = record.cost(index) is None and index not in self._selector.behind.get(config.id, ())
        return is_untried and record.bounds.get(index, -1) < cap

    def _has_lost(self, config: Config) -> bool:
        """Whether it is sure not to beat the incumbent on the incumbent's runs."""
        results, state = self._results, self._search.state
        if self._field.is_complete(config):
            return True
        is_capped = self._search.scenario.pruning and config.id in self._search.setting.history
        return is_capped and results.compare(config.id, state.incumbent.id, state.fidelity) not in (BETTER, None)

    def _explore(self) -> bool:
        """Gives a new configuration its first run. Returns whether one could be found."""
        selector, profile = self._selector, self._field.profile
        config = selector.propose()
        for attempt in range(constants.ATTEMPTS):
            index = selector.pick_pair()
            if self._is_new(config, index, 0) and not self._has_lost(config):
                self._ask(Challenger(config), Trial.FIRST, index, selector.first_cap(index))
                seconds, share = self._price(selector.duration(index)), constants.PROBE_SHARE * profile.skew
                self._earn(seconds)
                self._credits.probes += seconds * share / (1 - share)
                return True
            config = selector.propose() if attempt < 2 else selector.vary(config)
        return False

    def _probe(self) -> bool:
        """Tries a neighbour of the incumbent on a hard pair; at times a former incumbent instead."""
        search, profile, rng = self._search, self._field.profile, self._rng
        for _ in range(3 * bool(profile.hard)):
            cap = profile.probe_cap() if search.saves_by_capping else self._results.cutoff
            if rng.random() < constants.FORMER_SHARE and search.trajectory:
                config = rng.choice(search.trajectory[-constants.BENCH :]).config
            else:
                config, cap = self._moves.neighbour(search.state.incumbent, cap, self._results.cutoff)
                profile.reach = self.reach = cap
            index = profile.pick_hard(cap, rng)
            cap = min(cap, profile.cap(index), profile.hard[index])
            if self._is_new(config, index, cap):
                self._ask(Challenger(config), Trial.RACE, index, cap)
                self._credits.probes -= self._price(cap)
                self._earn(self._price(cap))
                return True
        self._credits.probes = 0.0
        return False

    def _race(self, leaders: list[Challenger]) -> bool:
        """Gives one more of the incumbent's runs to the last of the leaders that may start one."""
        profile = self._field.profile
        while leaders:
            challenger = leaders[-1]
            name = challenger.config.id
            # The more runs it has finished, the more may be in progress.
            may_start = len(challenger.open) < 2 + self._search.setting.slots // 16 + 2 * len(self._results[name])
            if may_start and (untried := [i for i in profile.untried(name, self._rng) if i not in challenger.open]):
                challenger.final = len(untried) == 1
                self._ask(challenger, Trial.RACE, untried[0], profile.cap(untried[0]))
                rebate = math.exp(-constants.REBATE * profile.skew * max(0.0, challenger.edge))
                self._credits.races -= self._price(min(self._selector.duration(untried[0]), profile.horizon)) * rebate
                return True
            leaders.pop()
        return False

    def _extend(self) -> bool:
        """Extends a run of the incumbent or of its predecessor, whichever has had less time for that.

        While the start has had no successor, there is no decision for an extension to inform.
        """
        search, field, incumbent = self._search, self._field, self._search.state.incumbent
        former = [entry.config for entry in search.trajectory if entry.config != incumbent][-1:]
        options = []
        for config in [incumbent, *former] if former else ():
            challenger = field.entry(config)
            spent, stopped = evidence.to_extend(search, field.profile, config, set(challenger.open))
            if stopped and config.id not in field.shortlist:
                options.append((spent, challenger, stopped))
        if not options:
            self._credits.extensions = 0.0
            return False
        _, challenger, stopped = min(options, key=lambda option: option[0])
        cap = min(self._results.cutoff, evidence.allowance(search, field.profile))
        self._ask(challenger, Trial.EXTENSION, self._rng.choice(stopped), cap)
        self._extension_time = evidence.extension_time(field.profile.horizon, cap)
        self._credits.extensions -= self._extension_time
        return True
