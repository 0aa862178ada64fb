"""Races challengers against the incumbent. There are no rounds: each free slot gets the most useful run of the moment.

A new challenger gets one capped run. While it looks better than the incumbent it is on the shortlist, and gets more of
the incumbent's runs. It replaces the incumbent only when it has finished all of them with a better real score.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...history.comparison import BETTER
from ...records import RunKey
from ...request import Request
from ...space.model import Config
from ..search import Search
from ..state import State
from ..sweep import Sweep
from ..want import Need, Step, Want, request, requests
from . import constants
from .selector import Selector


@dataclass(slots=True)
class Challenger:
    config: Config
    open: dict[tuple[str, int], float | None] = field(default_factory=dict)  # the pairs asked for, with their caps
    estimate: float = 0.0  # of its effect, on the surrogate's scale
    fresh: bool = False  # it is on its first run
    final: bool = False  # all of the incumbent's runs have been asked for


class Intensifier:
    def __init__(self, search: Search[State], selector: Selector) -> None:
        self._search, self._results, self._selector = search, search.results, selector
        self._setting, self._totals = search.setting, search.setting.history.totals
        self._sweep = Sweep(search)
        self._running: dict[str, Challenger] = {}
        self._shortlist: dict[str, Challenger] = {}
        self._sorted_at = 0
        self._credit = 0.0  # slot time that further runs may take; each new proposal earns some
        self._standard = 0.0  # the incumbent's estimate
        self._caps = search.scenario.pruning and not search.results.objective.quality

    def run(self) -> Step[None]:
        """Races until the tuner stops it. It returns only when every configuration has been tried."""
        search = self._search
        if not search.state.order:
            yield from self._opening()
        if not search.state.fidelity:
            search.commit(fidelity=min(max(search.scenario.initial_fidelity, constants.FIRST_EVIDENCE), search.phase.n))
        while True:
            if self._take_results():
                self._enlist(self._selector.predicted_best)
            self._promote()
            if self._fill():
                yield Want(self._requests(), self._keeps)
            elif search.state.fidelity < search.phase.n:  # nothing new can be proposed, so compare on more runs
                search.commit(fidelity=min(2 * search.state.fidelity, search.phase.n))
            elif (yield from self._sweep.advance()):
                return

    def best_challengers(self) -> list[Config]:
        """The surrogate's predicted best, and the challengers that are closest to replacing the incumbent."""
        best = sorted(self._shortlist.values(), key=lambda challenger: (not challenger.final, challenger.estimate))
        return [self._selector.predicted_best, *(c.config for c in best[: constants.FINAL_CHALLENGERS])]

    def _opening(self) -> Step[None]:
        """Tries proposals until it is known which of the first pairs are quick, and then puts those first."""
        selector = self._selector
        self._ask(Challenger(self._search.state.incumbent), 0, math.inf)
        self._take_results(everyone=True)
        while selector.surrogate.rows < constants.OPENING * selector.pool and self._fill():
            yield Want(self._requests(), self._keeps)
            self._take_results()
        self._sort_pairs()

    def _sort_pairs(self) -> None:
        """Of the pairs that the incumbent is not scored on yet, those that say the most for their time come next."""
        selector, order = self._selector, self._setting.order
        self._sorted_at = self._totals.finished
        order.sort(min(selector.pool, constants.SORTED_PAIRS), lambda i: selector.duration(i) / selector.precision(i))
        selector.update_pool()
        self._search.commit(order=order.text)

    def _take_results(self, *, everyone: bool = False) -> bool:
        """Takes in new results, and ranks their challengers again. Returns whether the surrogate has been refitted."""
        refitted = self._selector.update(lambda: (challenger.config for challenger in self._running.values()))
        self._review(everyone=everyone or refitted)
        return refitted

    def _estimate(self, config: Config) -> float:
        """The surrogate's prediction, corrected by how the configuration's own runs have differed from it.

        estimate = prediction + sum(w * residual) / (sum(w) + 1 / MISFIT^2), where w is the precision of each run.
        """
        record, selector, margin = self._results[config.id], self._selector, constants.CAPPED_MARGIN
        own = [*enumerate(record.costs[:256]), *record.ahead.items()]
        residuals = [(index, selector.residual(config, index, cost)) for index, cost in own]
        residuals += [
            (i, r + margin) for i, bound in record.bounds.items() if (r := selector.residual(config, i, bound)) > margin
        ]
        weights = [selector.precision(index) for index, _ in residuals]
        surprise = sum(weight * residual for weight, (_, residual) in zip(weights, residuals, strict=True))
        return selector.predict(config) + surprise / (sum(weights) + constants.MISFIT**-2)

    def _review(self, *, everyone: bool) -> None:
        """Closes the runs that have finished or reached their caps, and ranks their challengers again."""
        results, incumbent = self._results, self._search.state.incumbent
        if everyone or incumbent.id in results.changed:
            self._standard = self._estimate(incumbent)
        names = self._shortlist.keys() | self._running.keys() if everyone else results.changed
        for name in sorted(names):
            challenger = self._running.get(name) or self._shortlist.get(name)
            if challenger is None:
                continue
            record = results[name]
            for pair, cap in list(challenger.open.items()):
                index = results.index[pair]
                if everyone and cap is not None and challenger.fresh:
                    cap = challenger.open[pair] = min(cap, self._selector.first_cap(index))
                if record.cost(index) is not None or (cap is not None and record.bounds.get(index, 0) >= cap):
                    del challenger.open[pair]
            if name in self._shortlist or not challenger.open:
                self._rank(challenger)
            if not challenger.open:
                self._running.pop(name, None)

    def _rank(self, challenger: Challenger) -> None:
        """Puts the challenger on the shortlist if it looks better than the incumbent, and otherwise drops it."""
        config = challenger.config
        challenger.estimate = self._estimate(config)
        # Once all its runs are under way, only the real objective can put it out.
        if self._has_lost(config) or (challenger.estimate > self._standard and not challenger.final):
            if self._shortlist.pop(config.id, None):
                challenger.open.clear()
            return
        self._shortlist[config.id] = challenger
        if len(self._shortlist) > constants.SHORTLIST + self._setting.slots // 8:
            waiting = [c for c in self._shortlist.values() if not c.open] or [challenger]
            del self._shortlist[max(waiting, key=lambda c: c.estimate).config.id]

    def _has_lost(self, config: Config) -> bool:
        """Whether it is sure not to beat the incumbent, by the real objective on the incumbent's runs."""
        search, results = self._search, self._results
        incumbent, n = search.state.incumbent, search.state.fidelity
        if config == incumbent or search.refuted(config.id):
            return True
        settled = n > 0 and (search.scenario.pruning or results.finished(config.id) >= n)
        return settled and results.compare(config.id, incumbent.id, n) not in (BETTER, None)

    def _enlist(self, config: Config) -> None:
        self._rank(self._running.get(config.id) or self._shortlist.get(config.id) or Challenger(config))

    def _promote(self) -> None:
        """Replaces the incumbent by a challenger that has finished all its runs with a better score."""
        search, results, n = self._search, self._results, self._search.state.fidelity
        if results.finished(search.state.incumbent.id) < n:
            return
        if not search.trajectory:
            search.set_incumbent(search.state.incumbent, n)
        for challenger in [c for c in self._shortlist.values() if results.finished(c.config.id) >= n]:
            if not self._has_lost(challenger.config):
                search.set_incumbent(challenger.config, n)
                self._standard = self._estimate(challenger.config)
            del self._shortlist[challenger.config.id]
        self._raise_fidelity()

    def _raise_fidelity(self) -> None:
        """Gives the incumbent more runs, in steps of at least a quarter, unless it is about to be replaced."""
        search, selector, n, finished = self._search, self._selector, self._search.state.fidelity, self._totals.finished
        growth = constants.EVIDENCE_GROWTH + constants.LATE_EVIDENCE * selector.maturity**2
        wished = min(round(growth * math.sqrt(finished)), 2 * n + 1, search.phase.n)
        if n < constants.SORTED_PAIRS and wished >= 1.25 * n and finished > constants.SORT_GROWTH * self._sorted_at:
            self._sort_pairs()
        longest = constants.SLOWEST_SHARE * self._totals.wall_time / self._setting.slots if self._caps else math.inf
        target = next((index for index in range(n, wished) if selector.duration(index) > longest), wished)
        if target <= n or wished < min(1.25 * n, search.phase.n):
            return
        edge = max((self._standard - c.estimate for c in self._shortlist.values()), default=0.0)
        is_threatened = edge > constants.CLEAR_EDGE or any(c.final for c in self._shortlist.values())
        is_new = search.trajectory[-1].n_runs == n and len(search.trajectory) > 1
        if is_new or target > 2 * n or not is_threatened:
            self._credit -= sum(map(selector.duration, range(n, target)))
            search.commit(fidelity=target)
            for challenger in self._shortlist.values():
                challenger.final = False

    def _fill(self) -> bool:
        """Asks for more runs until there are enough for all slots. Returns whether any is wanted at all."""
        state, width = self._search.state, self._setting.width
        wanted = sum(len(challenger.open) for challenger in self._running.values())
        wanted += self._results.count_missing(state.incumbent.id, state.fidelity)
        leaders = sorted(self._shortlist.values(), key=lambda c: (not c.final, c.estimate), reverse=True)
        while wanted < width + (width > 1):
            while leaders and not self._has_earned_a_run(leaders[-1]):
                leaders.pop()
            if leaders and self._credit > 0:
                self._intensify(leaders[-1])
            elif not self._explore():
                if not leaders:
                    break
                self._intensify(leaders[-1])
            wanted += 1
        return wanted > 0

    def _untried(self, challenger: Challenger) -> list[int]:
        missing, pairs = self._results.missing(challenger.config.id, self._search.state.fidelity), self._results.pairs
        return [index for index in missing if pairs[index] not in challenger.open]

    def _has_earned_a_run(self, challenger: Challenger) -> bool:
        """Whether the challenger may start another run. The more it has finished, the more may be in progress."""
        allowance = 2 + self._setting.slots // 16 + 2 * len(self._results[challenger.config.id])
        return len(challenger.open) < allowance and bool(self._untried(challenger))

    def _intensify(self, challenger: Challenger) -> None:
        """Gives the challenger one more of the incumbent's runs."""
        untried, selector, record = self._untried(challenger), self._selector, self._results[challenger.config.id]
        is_serious = len(record) >= constants.CAPPED_RUNS
        # A serious challenger does its long runs first, or its promotion would wait for them.
        index = max(untried, key=selector.duration) if is_serious else selector.rng.choice(untried)
        challenger.final, challenger.fresh = len(untried) == 1, False
        uncapped = is_serious or index in record.bounds
        self._ask(challenger, index, math.inf if uncapped else constants.LATER_CAP * selector.best_runtime(index))
        self._credit -= selector.duration(index)

    def _explore(self) -> bool:
        """Gives a new configuration its first run. Returns whether one could be found."""
        selector = self._selector
        config = selector.propose()
        for attempt in range(constants.ATTEMPTS):
            index, record = selector.pick_pair(), self._results[config.id]
            busy = config.id in self._running or config.id in self._shortlist
            if not (busy or record.cost(index) is not None or index in record.bounds or self._has_lost(config)):
                self._ask(Challenger(config, fresh=True), index, selector.first_cap(index))
                ratio = constants.RACING_RATIO + constants.LATE_RATIO * self._setting.budget.spent**2
                duration = selector.duration(index)
                self._credit = min(self._credit + ratio * duration, duration * (self._setting.slots + 8))
                return True
            config = selector.propose() if attempt < 2 else selector.vary(config)
        return False

    def _ask(self, challenger: Challenger, index: int, cap: float) -> None:
        challenger.open[self._results.pairs[index]] = cap if self._caps else None
        self._running[challenger.config.id] = challenger

    def _requests(self) -> Iterator[Request]:
        search, results = self._search, self._results
        own = [Need(search.state.incumbent, search.state.fidelity)]
        yield from requests(results, own, "search", pruning=search.scenario.pruning)
        for challenger in self._running.values():
            for pair, cap in challenger.open.items():
                yield request(results, challenger.config, results.index[pair], cap, "search")

    def _keeps(self, key: RunKey) -> bool:
        if key.config_id == self._search.state.incumbent.id:
            return key.cutoff == self._results.cutoff
        return key.config_id in self._running and key[1:3] in self._running[key.config_id].open
