"""The race. It has no rounds and no barriers: each free slot gets the most useful run of the moment."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...records import RunKey
from ...space.model import Config
from ..context import Search
from ..sweep import Sweep
from ..table import BETTER
from ..want import Need, Request, Step, Want, request, requests
from .guide import Guide

# Slot time for challengers' further runs and for the incumbent's, per unit spent on new configurations.
RACING_RATIO, LATE_RATIO = 0.2, 1.1  # the second is added as the budget runs out
# The incumbent's runs, per square root of all runs. The second is added as the model matures.
EVIDENCE_GROWTH, LATE_EVIDENCE = 0.35, 0.75
FIRST_EVIDENCE = 3
OPENING = 2.5  # runs per task of the first pool, before any race
SLOWEST_SHARE = 0.13
FIRST_CAP, LATER_CAP = 2.2, 6.0  # times the favourite's expected runtime
MISFIT = 0.17  # the spread of what the model cannot know of a configuration, relative to the noise of one run
SHORTLIST = 12
SORTED_TASKS, SORT_GROWTH = 64, 1.3  # so many are sorted, whenever the runs have grown by this factor
ATTEMPTS, HOPEFULS = 30, 2


@dataclass(slots=True)
class Challenger:
    config: Config
    open: dict[int, float | None] = field(default_factory=dict)  # the tasks asked for, with their caps
    estimate: float = 0.0  # on the model's scale
    fresh: bool = False  # on its first run
    final: bool = False  # all of the incumbent's runs have been asked for


class Race:
    def __init__(self, search: Search) -> None:
        self._search, self._table = search, search.table
        self._rng = search.rng("racing", search.state.step)
        self._guide = Guide(search, self._rng)
        self._sweep = Sweep(search)
        self._running: dict[str, Challenger] = {}
        self._shortlist: dict[str, Challenger] = {}  # those that have earned further runs
        self._sorted_at = 0
        self._credit = self._standard = 0.0
        self._timed = search.scenario.pruning and not search.table.objective.quality
        search.spare = tuple
        search.hopefuls = self._hopefuls

    def run(self) -> Step[None]:
        """Returns only when the space is used up."""
        search = self._search
        if not search.state.order:
            yield from self._opening()
        if not search.state.fidelity:
            search.commit(fidelity=min(max(search.scenario.initial_fidelity, FIRST_EVIDENCE), search.phase.n))
        while True:
            if self._take_results():
                self._enlist(self._guide.favourite)
            self._promote()
            if self._fill():
                yield Want(self._requests(), self._keeps)
            elif search.state.fidelity < search.phase.n:
                search.commit(fidelity=min(2 * search.state.fidelity, search.phase.n))
            elif (yield from self._sweep.advance()):
                return

    def _opening(self) -> Step[None]:
        """Finds out which of the first tasks are quick, since every promotion will wait for its slowest."""
        search, guide = self._search, self._guide
        self._ask(Challenger(search.state.incumbent), 0, math.inf)
        self._take_results(everyone=True)
        while guide.forecast.rows < OPENING * guide.pool and self._fill():
            yield Want(self._requests(), self._keeps)
            self._take_results()
        self._sort_tasks(0)

    def _sort_tasks(self, n: int) -> None:
        """Of the tasks after the first n, those that say the most for their time come next."""
        search, guide = self._search, self._guide
        self._sorted_at = search.finished
        end = max(min(guide.pool, SORTED_TASKS), n)
        order = [*range(n), *sorted(range(n, end), key=lambda i: guide.duration(i) / guide.precision(i))]
        self._table.reorder(order)
        guide.reorder(order)
        new = {old: index for index, old in enumerate(order)}
        for challenger in self._running.values():
            challenger.open = {new.get(index, index): cap for index, cap in challenger.open.items()}
        origins = search.state.positions
        origins += range(len(origins), end)
        origins[:end] = [origins[old] for old in order]
        search.commit(order=" ".join(map(str, origins)))

    def _take_results(self, *, everyone: bool = False) -> bool:
        """Returns whether the model has been refitted."""
        renewed = self._guide.update(lambda: (challenger.config for challenger in self._running.values()))
        self._review(everyone=everyone or renewed)
        return renewed

    def _estimate(self, config: Config) -> float:
        """The forecast, corrected by the configuration's own runs."""
        record, guide = self._table[config.id], self._guide
        own = [*enumerate(record.costs[:256]), *record.ahead.items()]
        residuals = [(index, guide.residual(config, index, cost)) for index, cost in own]
        # A bound says something only once it is past the forecast.
        residuals += [
            (i, r + 0.3) for i, bound in record.bounds.items() if (r := guide.residual(config, i, bound)) > 0.3
        ]
        weights = [guide.precision(index) for index, _ in residuals]
        surprise = sum(weight * residual for weight, (_, residual) in zip(weights, residuals, strict=True))
        return guide.predict(config) + surprise / (sum(weights) + MISFIT**-2)

    def _review(self, *, everyone: bool) -> None:
        """Takes in new results, and drops the challengers that they speak against."""
        table, incumbent = self._table, self._search.state.incumbent
        if everyone or incumbent.id in table.changed:
            self._standard = self._estimate(incumbent)
        names = self._shortlist.keys() | self._running.keys() if everyone else table.changed
        for name in sorted(names):
            challenger = self._running.get(name) or self._shortlist.get(name)
            if challenger is None:
                continue
            record = table[name]
            for index, cap in list(challenger.open.items()):
                if everyone and cap is not None and challenger.fresh:
                    cap = challenger.open[index] = min(cap, self._guide.patience(index, FIRST_CAP))
                if record.cost(index) is not None or (cap is not None and record.bounds.get(index, 0) >= cap):
                    del challenger.open[index]
            if name in self._shortlist or not challenger.open:
                self._rank(challenger)
            if not challenger.open:
                self._running.pop(name, None)

    def _rank(self, challenger: Challenger) -> None:
        config = challenger.config
        challenger.estimate = self._estimate(config)
        # Once all its runs are under way, only the real objective can put it out.
        if self._is_out(config) or (challenger.estimate > self._standard and not challenger.final):
            if self._shortlist.pop(config.id, None):
                challenger.open.clear()
            return
        self._shortlist[config.id] = challenger
        if len(self._shortlist) > SHORTLIST + self._search.slots // 8:
            waiting = [c for c in self._shortlist.values() if not c.open] or [challenger]
            del self._shortlist[max(waiting, key=lambda c: c.estimate).config.id]

    def _is_out(self, config: Config) -> bool:
        """On the real objective, on the incumbent's runs."""
        search, table = self._search, self._table
        incumbent, n = search.state.incumbent, search.state.fidelity
        if config == incumbent or search.answers.refuted(config.id):
            return True
        settled = n > 0 and (search.scenario.pruning or table.finished(config.id) >= n)
        return settled and table.compare(config.id, incumbent.id, n) not in (BETTER, None)

    def _enlist(self, config: Config) -> None:
        self._rank(self._running.get(config.id) or self._shortlist.get(config.id) or Challenger(config))

    def _promote(self) -> None:
        """The incumbent changes only for one that has finished all its runs, and is better on the real objective."""
        search, table, n = self._search, self._table, self._search.state.fidelity
        if table.finished(search.state.incumbent.id) < n:
            return
        if not search.reigns:
            search.crown(search.state.incumbent, n)
        for challenger in [c for c in self._shortlist.values() if table.finished(c.config.id) >= n]:
            if not self._is_out(challenger.config):
                search.crown(challenger.config, n)
                self._standard = self._estimate(challenger.config)
            del self._shortlist[challenger.config.id]
        self._grow()

    def _grow(self) -> None:
        """Gives the incumbent more runs, unless it is about to be replaced."""
        search, n = self._search, self._search.state.fidelity
        wished = min(
            round((EVIDENCE_GROWTH + LATE_EVIDENCE * self._guide.maturity**2) * math.sqrt(search.finished)),
            2 * n + 1,
            search.phase.n,
        )
        if n < SORTED_TASKS and wished >= 1.25 * n and search.finished > SORT_GROWTH * self._sorted_at:
            self._sort_tasks(n)
        # A task that is long against the time gone by would hold up every promotion from now on.
        longest = SLOWEST_SHARE * search.wall_time / search.slots if self._timed else math.inf
        target = next((index for index in range(n, wished) if self._guide.duration(index) > longest), wished)
        edge = max((self._standard - c.estimate for c in self._shortlist.values()), default=0.0)
        just_crowned = search.reigns[-1].n_runs == n and len(search.reigns) > 1
        if target <= n or wished < min(1.25 * n, search.phase.n):
            return
        if just_crowned or target > 2 * n or not (edge > 0.1 or any(c.final for c in self._shortlist.values())):
            self._credit -= sum(map(self._guide.duration, range(n, target)))
            search.commit(fidelity=target)
            for challenger in self._shortlist.values():
                challenger.final = False

    def _fill(self) -> bool:
        """Asks for more runs until there are enough for all slots. Returns whether any is wanted at all."""
        search = self._search
        wanted = sum(len(challenger.open) for challenger in self._running.values())
        wanted += self._table.count_missing(search.state.incumbent.id, search.state.fidelity)
        leaders = sorted(self._shortlist.values(), key=lambda c: (not c.final, c.estimate), reverse=True)
        while wanted < search.width + (search.width > 1):
            while leaders and not self._has_earned_a_run(leaders[-1]):
                leaders.pop()
            if leaders and self._credit > 0:
                self._extend(leaders[-1])
            elif not self._explore():
                if not leaders:
                    break
                self._extend(leaders[-1])
            wanted += 1
        return wanted > 0

    def _untried(self, challenger: Challenger) -> list[int]:
        missing = self._table.missing(challenger.config.id, self._search.state.fidelity)
        return [index for index in missing if index not in challenger.open]

    def _has_earned_a_run(self, challenger: Challenger) -> bool:
        """The runs that it may have in progress grow with those that it has finished."""
        allowance = 2 + self._search.slots // 16 + 2 * len(self._table[challenger.config.id])
        return len(challenger.open) < allowance and bool(self._untried(challenger))

    def _extend(self, challenger: Challenger) -> None:
        untried, guide, record = self._untried(challenger), self._guide, self._table[challenger.config.id]
        # Once it looks like going all the way, its long runs go first, or all would wait for them.
        index = max(untried, key=guide.duration) if len(record) >= 4 else self._rng.choice(untried)
        challenger.final = len(untried) == 1
        capped_before = index in record.bounds
        challenger.fresh = False
        cap = math.inf if capped_before or len(record) >= 4 else LATER_CAP * guide.runtime(guide.favourite, index)
        self._ask(challenger, index, cap)
        self._credit -= guide.duration(index)

    def _explore(self) -> bool:
        """Gives a new configuration its first run."""
        search, guide = self._search, self._guide
        config = guide.propose()
        for attempt in range(ATTEMPTS):
            index, record = guide.pick_task(), self._table[config.id]
            busy = config.id in self._running or config.id in self._shortlist
            if not (busy or record.cost(index) is not None or index in record.bounds or self._is_out(config)):
                self._ask(Challenger(config, fresh=True), index, guide.patience(index, FIRST_CAP))
                duration, ratio = guide.duration(index), RACING_RATIO + LATE_RATIO * search.budget.spent**2
                self._credit = min(self._credit + ratio * duration, duration * (search.slots + 8))
                return True
            config = guide.propose() if attempt < 2 else guide.vary(config)
        return False

    def _ask(self, challenger: Challenger, index: int, cap: float) -> None:
        challenger.open[index] = cap if self._timed else None
        self._running[challenger.config.id] = challenger

    def _requests(self) -> Iterator[Request]:
        state, table = self._search.state, self._table
        yield from requests(
            table, [Need(state.incumbent, state.fidelity)], "search", pruning=self._search.scenario.pruning
        )
        for challenger in self._running.values():
            for index, cap in challenger.open.items():
                yield request(table, challenger.config, index, cap, "search")

    def _keeps(self, key: RunKey) -> bool:
        index, state = self._table.index.get(key[1:3], -1), self._search.state
        if key.config_id == state.incumbent.id:
            return key.cutoff == self._table.cutoff
        return key.config_id in self._running and index in self._running[key.config_id].open

    def _hopefuls(self) -> list[Config]:
        """Those that the final race should give a chance."""
        best = sorted(self._shortlist.values(), key=lambda challenger: (not challenger.final, challenger.estimate))
        return [self._guide.favourite, *(challenger.config for challenger in best[:HOPEFULS])]
