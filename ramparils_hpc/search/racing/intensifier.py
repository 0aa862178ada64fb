"""Races challengers against the incumbent. There are no rounds: each free slot gets the most useful run of the moment.

A new challenger gets one capped run. While it looks better than the incumbent it is on the shortlist, and gets more of
the incumbent's runs. It replaces the incumbent only when it has done all of them with a better score.
"""

from collections.abc import Iterator

from ...records import RunKey
from ...request import Request
from ...space.model import Config
from ..search import Search
from ..state import State
from ..sweep import Sweep
from ..want import Step, Want, request
from . import constants, evidence
from .field import Challenger, Field, Trial
from .profile import Profile, Tallies
from .scheduler import Scheduler
from .selector import Selector


class Intensifier:
    def __init__(self, search: Search[State], selector: Selector) -> None:
        self._search, self._results, self._selector = search, search.results, selector
        self._field, self._sweep, self._tallies = Field(search, selector), Sweep(search), Tallies()
        self._scheduler = Scheduler(search, selector, self._field)
        self._horizon = search.results.cutoff
        self._is_opening = True  # the incumbent has not yet had all its runs at any fidelity
        self._runner_up: list[Config] = []  # the latest challenger that had the better score, but not by the margin
        if not search.state.fidelity:
            search.commit(fidelity=min(max(search.scenario.initial_fidelity, constants.FIRST_EVIDENCE), search.phase.n))
        self._survey()

    def run(self) -> Step[None]:
        """Races until the tuner stops it. It returns only when every configuration has been tried."""
        search = self._search
        while True:
            self._take_results()
            self._promote()
            if self._scheduler.fill():
                yield Want(self._requests(), self._keeps)
                continue
            if search.state.fidelity < search.phase.n:  # nothing new can be proposed, so compare on more runs
                search.commit(fidelity=min(2 * search.state.fidelity, search.phase.n))
            elif (yield from self._sweep.advance()):
                return
            self._survey()

    def best_challengers(self) -> list[Config]:
        """Those that deserve a place in the final race.

        Where the cost is skewed, a challenger has to meet nearly all pairs before anything is known of it, so it is in
        only if the race can pay for that. The incumbent's predecessor is in, as it may yet have the lighter tail.
        """
        search, profile = self._search, self._field.profile
        leaders = [challenger.config for challenger in self._field.leaders()[-1:]]
        price = profile.price(profile.horizon) * profile.skew if profile.skew else 0.0
        room = constants.FINAL_ROOM * search.scenario.confirm * search.spent[0]
        hopeful = [
            c
            for c in (self._selector.predicted_best, *leaders)
            if (profile.n - len(self._results[c.id])) * price <= room
        ]
        former = [entry.config for entry in search.trajectory[-2:]]
        return [*hopeful, *self._runner_up, *former]

    def _survey(self) -> None:
        """Brings the incumbent's profile up to date, and the horizon too unless that would stop runs in progress."""
        search, state = self._search, self._search.state
        profile = Profile(self._results, state.incumbent.id, state.fidelity, self._horizon, self._tallies)
        self._is_opening &= bool(profile.missing)
        if search.saves_by_capping and (self._is_opening or not profile.missing):
            self._horizon = evidence.horizon(search, profile)
        if self._horizon != profile.horizon:
            profile = Profile(self._results, state.incumbent.id, state.fidelity, self._horizon, self._tallies)
        profile.reach = self._scheduler.reach
        self._field.measure_against(profile)

    def _take_results(self) -> None:
        """Takes in new results, and ranks their challengers again. After a refit, all are ranked again."""
        field, selector, results = self._field, self._selector, self._results
        refitted = selector.update(lambda: (challenger.config for challenger in field.running.values()), field.profile)
        if refitted or self._search.state.incumbent.id in results.changed:
            self._survey()
        for name in sorted(field.shortlist.keys() | field.running.keys() if refitted else results.changed):
            if challenger := field.running.get(name) or field.shortlist.get(name):
                has_news = self._close_runs(challenger, refitted=refitted) or refitted
                if (has_news and name in field.shortlist) or not challenger.open:
                    field.rank(challenger)
                if not challenger.open:
                    field.running.pop(name, None)
        for config in [selector.predicted_best, *field.bench.values()] if refitted else ():
            field.rank(field.entry(config))

    def _close_runs(self, challenger: Challenger, *, refitted: bool) -> bool:
        """Closes the challenger's runs that have finished or reached their caps. Returns whether there were any."""
        record, cutoff, before = self._results[challenger.config.id], self._results.cutoff, len(challenger.open)
        for index, cap in list(challenger.open.items()):
            if refitted and cap is not None and challenger.trial is Trial.FIRST:
                cap = challenger.open[index] = min(cap, self._selector.first_cap(index))
            cost = record.cost(index)
            is_behind = index in challenger.paces and index in self._selector.behind.get(challenger.config.id, ())
            if cost is None and not is_behind and (cap is None or record.bounds.get(index, 0) < cap):
                continue
            del challenger.open[index]
            challenger.paces.pop(index, None)
            is_solved = cost is not None and cost < cutoff
            if challenger.trial is Trial.EXTENSION:
                self._scheduler.settle_extension((cost if is_solved else cap) or 0.0)
            elif challenger.trial is Trial.RACE:
                self._tallies.add(index, solved=is_solved)
                if cost is not None and is_solved:
                    self._scheduler.outlast(challenger.config, index, cost)
        return len(challenger.open) < before

    def _promote(self) -> None:
        """Replaces the incumbent by a challenger that has done all its runs with a better score.

        The more skewed the cost, the more it is a matter of luck which configuration fails on which pair. The
        challenger then needs a margin too.
        """
        search, field, profile = self._search, self._field, self._field.profile
        if profile.missing:
            return
        if not search.trajectory:
            self._set_incumbent(search.state.incumbent)
        for config in [c.config for c in field.shortlist.values() if not c.open and field.is_complete(c.config)]:
            del field.shortlist[config.id]
            matched = profile.match(config.id)
            has_margin = not profile.skew or matched.lead() >= constants.MARGIN * profile.skew
            if matched.is_better and has_margin and not field.is_barred(config):
                field.seat(search.state.incumbent)
                self._set_incumbent(config)
                self._survey()
                for other in list(field.shortlist.values()):
                    other.final = False
                    field.rank(other)
                return
            field.seat(config)
            self._runner_up = [config] if matched.is_better else self._runner_up
        self._raise_fidelity()

    def _set_incumbent(self, config: Config) -> None:
        profile = self._field.profile
        self._search.set_incumbent(config, profile.n, profile.match(config.id).scores[0])

    def _raise_fidelity(self) -> None:
        """Gives the incumbent more runs, in steps of at least a quarter, unless it is about to be replaced."""
        search, shortlist, n = self._search, self._field.shortlist.values(), self._field.profile.n
        target = evidence.fidelity(search, self._field.profile, self._selector.maturity)
        if target <= n or target < min(1.25 * n, search.phase.n):
            return
        is_threatened = any(challenger.final or challenger.edge > constants.CLEAR_EDGE for challenger in shortlist)
        is_new = search.trajectory[-1].n_runs == n and len(search.trajectory) > 1
        if is_new or target > 2 * n or not is_threatened:
            self._scheduler.charge_races(range(n, target))
            search.commit(fidelity=target)
            self._survey()
            for challenger in shortlist:
                challenger.final = False

    def _requests(self) -> Iterator[Request]:
        results, search = self._results, self._search
        cap = self._horizon if search.scenario.pruning and not results.objective.quality else None
        for index in self._field.profile.missing:
            yield request(results, search.state.incumbent, index, cap, "search")
        for challenger in self._field.running.values():
            for index, cap in challenger.open.items():
                run = request(results, challenger.config, index, cap, "search")
                yield run._replace(pace=challenger.paces[index]) if index in challenger.paces else run

    def _keeps(self, key: RunKey) -> bool:
        field, index = self._field, self._results.index.get(key[1:3])
        if key.cutoff != self._results.cutoff:
            return False
        if key.config_id == self._search.state.incumbent.id and index not in field.profile.costs:
            return True
        return key.config_id in field.running and index in field.running[key.config_id].open
