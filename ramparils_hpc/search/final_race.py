"""The final race. An incumbent may owe its place to a few lucky runs, so at the end the finalists meet on many.

`finalists` picks them, `cost` says how much budget to keep for them, `race` runs them and `winner` decides.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from ..history.comparison import BETTER
from ..records import RunKey
from ..request import Request
from ..space.model import Config
from .budget import Amount
from .search import Search
from .state import Finalist
from .want import Need, Step, Want, covers, request

FINALISTS = 4  # older incumbents are let in until there are this many
MARGIN = 1.3  # on the estimated time of a run
DISPUTES_TRIED = 3
# To replace the start, a noisy solver's winner must lead by this many standard deviations of the noise.
CLEAR_LEAD, FEWEST_FRESH_RUNS = 2.0, 3


def finalists(search: Search[Any], others: list[Config], challengers: list[Config]) -> list[Finalist]:
    """The incumbent, the `others` searches' incumbents, the approach's `challengers`, earlier incumbents, and the
    start.

    Of the earlier incumbents, the first and the one that was chosen on the most runs are always in. The latest ones are
    in only if the approach has no challengers. A configuration that gave a wrong answer is left out.
    """
    trajectory, incumbent = search.trajectory, search.state.incumbent
    lost_on = dict.fromkeys([incumbent, *others], 0)
    for (
        config
    ) in challengers:  # like a former incumbent, a challenger can win only on as many runs as the incumbent has
        lost_on.setdefault(config, min(search.state.fidelity, search.results.finished(incumbent.id)))
    proven = max(range(len(trajectory)), key=lambda index: (trajectory[index].n_runs, index), default=0)
    for index in reversed(range(len(trajectory) - 1)):
        if (len(lost_on) < FINALISTS and not challengers) or index in (proven, 0):
            lost_on.setdefault(trajectory[index].config, trajectory[index + 1].n_runs)
    lost_on.setdefault(search.start, 0)
    return [Finalist(config, n) for config, n in lost_on.items() if not search.refuted(config.id)]


def cost(search: Search[Any], field: list[Finalist], fresh_runs: int) -> Amount:
    """What it would take to give every finalist all runs, or for a noisy solver that many `fresh_runs`."""
    results, scenario, totals = search.results, search.scenario, search.setting.history.totals
    usual = totals.wall_time / totals.finished if totals.finished else scenario.cutoff_time
    runs, seconds = 0, 0.0
    for config, _ in field:
        # A short cutoff hides both how long runs take and which of them will have to be redone.
        record = results[config.id]
        missing = fresh_runs or len(results.pairs) - len(record) * (results.cutoff == scenario.cutoff_time)
        runs += missing
        seconds += missing * max(usual, record.wall_time / max(1, len(record))) * MARGIN
    seconds *= scenario.cutoff_time / results.cutoff
    slots = search.setting.slots * scenario.repeats
    in_progress = search.setting.width * scenario.repeats - 1  # these are cancelled first, and count as runs
    return Amount(seconds / slots + (totals.longest_run + 0.5) * bool(runs), seconds, runs + in_progress)


def race(search: Search[Any], field: list[Finalist]) -> Step[None]:
    """Runs all finalists on all pairs, in the pairs' order. The tuner stops it when the budget is spent."""
    results, n = search.results, len(search.results.pairs)
    while needs := {
        config.id: Need(config, n)
        for config, _ in field
        if results.finished(config.id) < n and not search.refuted(config.id)
    }:
        lists = [_paced(search, need.config) for need in needs.values()]
        urgent = _on_disputed(search, needs.values())
        rest = (run for _, run in heapq.merge(*lists, key=lambda entry: entry[0]) if run.key not in urgent)
        yield Want(chain(urgent.values(), rest), covers(results, needs))


def _on_disputed(search: Search[Any], needs: Iterable[Need]) -> dict[RunKey, Request]:
    """The finalists' runs on instances with contradictory answers.

    They come first, since a finalist may share a liar's fault without having met the instances that show it.
    """
    results, disputed = search.results, search.setting.history.jury.disputed
    places = (index for index, pair in enumerate(results.pairs) if pair.instance in disputed)
    runs = (
        request(results, config, index, None, "confirm")
        for index in islice(places, min(len(disputed), DISPUTES_TRIED))
        for config, *_ in needs
        if config != search.start and results[config.id].cost(index) is None
    )
    return {run.key: run for run in runs}


def _paced(search: Search[Any], config: Config) -> Iterator[tuple[float, Request]]:
    """The finalist's missing runs, each with its place in the queue: its position, times the root of the mean runtime.

    So a slow finalist gets fewer runs at first. Few are enough to prove that it has lost.
    """
    results, record = search.results, search.results[config.id]
    timed = not results.objective.quality
    pace = 1.0
    if timed and not results.objective.median:
        seen = len(record) + len(record.bounds)
        total = record.totals[-1] + sum(record.ahead.values()) + sum(record.bounds.values())
        pace = math.sqrt(total / seen) if seen else 0.0
    for index in results.missing(config.id, len(results.pairs)):
        yield (index + 1) * pace, request(results, config, index, results.cutoff if timed else None, "confirm")


def winner(search: Search[Any], field: list[Finalist], *, fresh: bool = False) -> Config:
    """The first finalist holds the lead, and each of the others in turn takes it if it is better.

    Two are compared on the longest prefix of the pairs that gives a verdict. Whichever runs happen to have finished
    would not do, since the fast ones finish first.
    """
    sound = [finalist for finalist in field if not search.refuted(finalist.config.id)]
    best = sound[0].config if sound else search.start
    for rival, lost_on in sound[1:]:
        if search.results.compare_on_most(rival.id, best.id, 0 if fresh else lost_on) == BETTER:
            best = rival
    return search.start if fresh and _may_be_luck(search, best) else best


def _may_be_luck(search: Search[Any], best: Config) -> bool:
    """Whether noise alone could explain its lead over the start, on the runs that both have.

    With a relative noise s, the difference of the two totals has a standard deviation of s * sqrt(sum of cost^2).
    """
    results, ids = search.results, (search.start.id, best.id)
    n = min(map(results.finished, ids))
    if n < FEWEST_FRESH_RUNS or any(results[name].crashes(n) for name in ids):
        return False
    highest = math.inf if results.objective.quality else results.cutoff  # a penalty is no measure of the noise
    spread = search.state.noise * math.hypot(*(min(cost, highest) for name in ids for cost in results[name].costs[:n]))
    return bool(n * (results.score(ids[0], n) - results.score(ids[1], n)) < CLEAR_LEAD * spread)
