"""Who has won the final race. The start keeps its place unless the runs give good evidence against it."""

import math
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from ..history.comparison import BETTER
from ..history.matched import Matched, costs_of, heaviness_of
from ..space.model import Config
from .search import Search
from .state import Finalist

# To replace the start, a finalist must have the better score, and be SURE standard errors away from being worse by
# TOLERANCE. If the search has picked it from MANY_TRIED, on all the pairs that the two share, it needs LUCK more. On n
# pairs it needs SMALL_SAMPLE / sqrt(n) more, since a t-test is too confident on few runtimes.
TOLERANCE, SURE, LUCK, MANY_TRIED, SMALL_SAMPLE = 0.05, 1.0, 0.4, 20, 3.5
APART = 1.0  # standard errors, below which two finalists cannot be told apart
FEW_PAIRS = 10  # a training set of fewer is no sample of anything, so the better score on it simply wins


def segments(search: Search[Any], field: list[Finalist]) -> tuple[range, Sequence[int]]:
    """The positions on which the search has picked finalists, and the fresh ones after them.

    The fresh ones are in random order, so that however few of them are run, those are a fair sample.
    """
    picked_on = max((_picked_on(search, finalist) for finalist in field if finalist.config != search.start), default=0)
    fresh = list(range(picked_on, len(search.results.pairs)))
    if not search.scenario.instance_shuffle:
        search.rng("fresh").shuffle(fresh)
    return range(picked_on), fresh


def _picked_on(search: Search[Any], finalist: Finalist) -> int:
    return 0 if search.state.noise else finalist.picked_on  # a noisy solver's finalists meet on a list of their own


class Standings:
    """Compares the finalists on the runs that they have so far."""

    def __init__(self, search: Search[Any], field: list[Finalist]) -> None:
        self._search, self._segments, results = search, segments(search, field), search.results
        self._are_few = len(results.pairs) < FEW_PAIRS
        self._luck = LUCK * math.sqrt(min(1.0, math.log(max(1, results.history.tried - 1), MANY_TRIED)))
        own = {config: heaviness_of(results, costs_of(results, config.id)) for config, *_ in field}
        self._costs = {}
        for config in own:  # a finalist's tail is taken to be as heavy as any other's, but the start gets the benefit
            others = [heaviness for other, heaviness in own.items() if other != config != search.start]
            self._costs[config] = costs_of(results, config.id, max(others, default=1.0))

    def _shared(self, a: Config, b: Config) -> list[int]:
        """The positions that both have begun, up to the first gap. Those beyond it might be just the quick ones."""
        shared = self._costs[a].keys() & self._costs[b].keys()
        return [index for segment in self._segments for index in takewhile(shared.__contains__, segment)]

    def match(self, rival: Config, holder: Config, indices: Iterable[int] | None = None) -> Matched:
        indices = self._shared(rival, holder) if indices is None else indices
        by_median = self._search.results.objective.median
        return Matched(self._costs[rival], self._costs[holder], indices, by_median=by_median)

    def beats_start(self, finalist: Finalist) -> bool:
        """Whether it is better than the start by more than luck explains, and the fresh pairs do not say otherwise."""
        search, config, start = self._search, finalist.config, self._search.start
        shared, picked_on, unused = self._shared(config, start), _picked_on(search, finalist), self._segments[1]
        if len(unused) >= FEW_PAIRS and not self._is_front_fair():
            shared = [index for index in shared if index not in self._segments[0]]
        whole = self.match(config, start, shared)
        if not whole.is_better or self._are_few:
            return whole.is_better
        fresh = self.match(config, start, (index for index in shared if index >= picked_on))
        if (unused and not fresh.count) or whole.is_contradicted_by(fresh, APART):
            return False
        objective, needed = search.results.objective, SURE + self._luck * math.sqrt(1 - fresh.count / whole.count)
        slack = TOLERANCE * objective.magnitude(whole.scores[1])
        if objective.is_scale_free:  # no few instances dominate such costs, so a plain t-test is sound
            return whole.lead(slack) >= needed
        # Being faster elsewhere does not make up for an instance lost, where solved counts come first.
        trades = objective.counts_solved and whole.worst_loss > search.results.cutoff
        return (whole.lead if trades else whole.confidence)(slack) >= needed + SMALL_SAMPLE / math.sqrt(whole.count)

    def _is_front_fair(self) -> bool:
        """Whether the pairs on which finalists were picked are a fair sample: shuffled, or from every instance."""
        if self._search.scenario.instance_shuffle:
            return True
        instances = [pair.instance for pair in self._search.results.pairs]
        return set(instances[: len(self._segments[0])]) == set(instances)

    def overtakes(self, rival: Finalist, leader: Config) -> bool:
        """Whether it is better on enough shared runs, or the leader has lost even before it has done them."""
        results, matched = self._search.results, self.match(rival.config, leader)
        if matched.count >= rival.lost_on:
            return matched.is_better
        finished = results.finished(rival.config.id)
        return finished >= rival.lost_on and results.compare(rival.config.id, leader.id, finished) == BETTER

    def keeps_up(self, rival: Finalist, leader: Finalist) -> bool:
        """Whether the two have enough runs in common to be compared, and those cannot tell them apart."""
        matched = self.match(leader.config, rival.config)
        if matched.count < max(rival.lost_on, _picked_on(self._search, leader), 1):
            return False
        return not matched.is_better if self._are_few else max(matched.lead(), matched.confidence()) < APART


def winner(search: Search[Any], field: list[Finalist]) -> Config:
    """The best of the finalists that beat the start, or one with fewer changes that cannot be told from that best."""
    start, standings = search.start, Standings(search, field)
    sound = [f._replace(lost_on=0) if search.state.noise else f for f in field if not search.refuted(f.config.id)]
    if any(finalist.config == start for finalist in sound):
        tried = [f for f in sound if standings.match(f.config, f.config).count >= f.lost_on]
        sure = [finalist.config for finalist in tried if standings.beats_start(finalist)]
        sound = [f for f in tried if any(f.config == c or standings.match(f.config, c).lead() >= APART for c in sure)]
    if not sound:
        return start
    best = sound[0]
    for rival in sound[1:]:
        best = rival if standings.overtakes(rival, best.config) else best
    equals = [best.config, *(rival.config for rival in sound if standings.keeps_up(rival, best))]
    return min(equals, key=lambda config: len(start.changes_to(config, "")))
