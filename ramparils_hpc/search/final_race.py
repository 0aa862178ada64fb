"""The final race. An incumbent may owe its place to a few lucky runs, so at the end the finalists meet on many.

`finalists` picks them, `cost` says how much budget to keep for them, and `race` runs them. `standings.winner` decides.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import median
from typing import Any, NamedTuple

from ..history.matched import costs_of
from ..records import RunKey
from ..request import Request
from ..space.model import Config
from .budget import Amount
from .search import Search
from .standings import segments
from .state import Finalist
from .want import Need, Step, Want, covers, request

FINALISTS = 4  # older incumbents are let in until there are this many
MARGIN = 1.3  # on the estimated time of a run
DISPUTES_TRIED = 3
FIRST_FRESH = 4  # the incumbent and the start meet on so many fresh pairs before any other finalist runs
RANK_DELAY = 0.7  # each finalist further down the list gets its runs this much more slowly
# The first pass stops a run at the larger of these multiples: of the start's median runtime, and of the time within
# which the incumbent ends this share of its runs.
START_MULTIPLE, INCUMBENT_MULTIPLE, INCUMBENT_SHARE = 3.0, 1.2, 0.95
# Timeouts say little for their time. If this share of the start's runs are such, the first pass stops runs soon enough
# for the race to pay for so many.
MANY_TIMEOUTS, FEWEST_RUNS = 0.3, 120
START_SHARE = 0.3  # of the race, for finishing the start's capped runs alongside the first pass


class _Turn(NamedTuple):
    """A run in a finalist's queue."""

    place: int
    position: int
    cap: float


def finalists(search: Search[Any], others: list[Config], challengers: list[Config]) -> list[Finalist]:
    """The incumbent, the `others` of other searches, the approach's `challengers`, earlier incumbents, and the start.

    Of the earlier incumbents, the first and the one that was chosen on the most runs are always in. The latest ones are
    in only if the approach has no challengers. A configuration that gave a wrong answer is left out.
    """
    trajectory = search.trajectory
    lost_on = dict.fromkeys([search.state.incumbent, *others], 0)
    for config in challengers:
        lost_on.setdefault(config, search.state.fidelity // 2)
    proven = max(range(len(trajectory)), key=lambda index: (trajectory[index].n_runs, index), default=0)
    for index in reversed(range(len(trajectory) - 1)):
        if (len(lost_on) < FINALISTS and not challengers) or index in (proven, 0):
            lost_on.setdefault(trajectory[index].config, trajectory[index + 1].n_runs)
    lost_on.setdefault(search.start, 0)
    return [Finalist(c, n, search.results.begun(c.id)) for c, n in lost_on.items() if not search.refuted(c.id)]


def cost(search: Search[Any], field: list[Finalist], fresh_runs: int) -> Amount:
    """What it would take to give every finalist all runs, or for a noisy solver that many `fresh_runs`."""
    results, scenario, totals = search.results, search.scenario, search.setting.history.totals
    usual = totals.wall_time / totals.finished if totals.finished else scenario.cutoff_time
    runs, seconds = 0, 0.0
    for finalist in field:
        # A short cutoff hides both how long runs take and which of them will have to be redone.
        record = results[finalist.config.id]
        missing = fresh_runs or len(results.pairs) - len(record) * (results.cutoff == scenario.cutoff_time)
        runs += missing
        seconds += missing * max(usual, record.wall_time / max(1, len(record))) * MARGIN
        # A capped run has to be done again. Under a Pareto tail, this is how long it can be expected to take.
        seconds += sum(bound * (1 + math.log(results.cutoff / bound)) for bound in record.bounds.values())
    seconds *= scenario.cutoff_time / results.cutoff
    slots = search.setting.slots * scenario.repeats
    in_progress = search.setting.width * scenario.repeats - 1  # these are cancelled first, and count as runs
    return Amount(seconds / slots + (totals.longest_run + 0.5) * bool(runs), seconds, runs + in_progress)


def race(search: Search[Any], field: list[Finalist]) -> Step[None]:
    """Runs all finalists on all pairs. The tuner stops it when the budget is spent.

    A first pass caps the runs, so that a few long ones cannot take up the whole race. A second finishes those.
    """
    results, n, budget = search.results, len(search.results.pairs), search.setting.budget
    seconds = budget.used.solver_seconds * (1 / (budget.spent or 1) - 1)  # that are left
    cap = _first_cap(search, seconds)
    queues = {finalist.config: _queue(search, field, finalist.config, cap) for finalist in field}
    while needs := {
        config.id: Need(config, n)
        for config in queues
        if results.finished(config.id) < n and not search.refuted(config.id)
    }:
        lists = [_paced(search, need.config, queues[need.config], rank) for rank, need in enumerate(needs.values())]
        urgent = _on_disputed(search, needs.values()) | _of_start(search, cap, seconds)
        rest = (run for _, run in heapq.merge(*lists, key=lambda entry: entry[0]) if run.key not in urgent)
        yield Want(chain(urgent.values(), rest), covers(results, needs))


def _first_cap(search: Search[Any], seconds: float) -> float:
    results, incumbent = search.results, search.state.incumbent

    def time_of(config: Config, share: float) -> float:
        times = sorted(cost.bound or cost.value for cost in costs_of(results, config.id).values())
        return times[int(share * len(times))] if times else math.inf

    if not search.saves_by_capping:
        return math.inf
    cap = max(START_MULTIPLE * time_of(search.start, 0.5), INCUMBENT_MULTIPLE * time_of(incumbent, INCUMBENT_SHARE))
    if cap >= results.cutoff / 2 and time_of(search.start, 1 - MANY_TIMEOUTS) >= results.cutoff:
        solved = [c.value for c in costs_of(results, search.start.id).values() if c.value < results.cutoff]
        cap = max(median(solved or [math.inf]), seconds / FEWEST_RUNS)
    return cap if 0 < cap < results.cutoff / 2 else math.inf


def _of_start(search: Search[Any], cap: float, seconds: float) -> dict[RunKey, Request]:
    """Capped runs of the start to finish at once, until its long runs have taken their share of the race's `seconds`.

    Where the start needs only a little longer than the cap, a rival's timeouts would otherwise pass for ties. There
    are none if the race is too short for them to get much further.
    """
    results, start = search.results, search.start
    record = results[start.id]
    if 2 * cap > seconds / search.setting.slots or search.refuted(start.id):
        return {}
    finished = (min(cost, results.cutoff) for cost in (*record.costs, *record.ahead.values()))
    if sum(time for time in finished if time > cap) >= START_SHARE * seconds:
        return {}
    stopped = (index for index, bound in record.bounds.items() if bound >= cap / 2)
    runs = (request(results, start, i, math.inf, "confirm") for i in islice(stopped, 1 + search.setting.slots // 4))
    return {run.key: run for run in runs}


def _queue(search: Search[Any], field: list[Finalist], config: Config, cap: float) -> deque[_Turn]:
    """The finalist's missing runs, in the order in which it is to do them.

    The start and the incumbent begin with fresh pairs, since those decide between the two. After a few of those,
    the others turn to the pairs that the incumbent has already. Runs that the search has capped have an estimate, so
    they come last.
    """
    record, (picked_on, fresh) = search.results[config.id], segments(search, field)
    is_foremost = config in (search.start, search.state.incumbent)
    lead_in = len(fresh) if is_foremost or not search.scenario.instance_shuffle else FIRST_FRESH
    order = [*fresh[:lead_in], *picked_on, *fresh[lead_in:]]
    missing = [index for index in order if record.cost(index) is None]
    missing.sort(key=lambda index: index in record.bounds and index in picked_on)
    runs = [(index, cap) for index in missing if record.bounds.get(index, 0) < cap / 2 < math.inf]
    runs += [(index, math.inf) for index in missing]
    return deque(_Turn(place - FIRST_FRESH * is_foremost, *run) for place, run in enumerate(runs, 1))


def _paced(search: Search[Any], config: Config, queue: deque[_Turn], rank: int) -> Iterator[tuple[Any, Request]]:
    """The runs that are left in the finalist's queue, each with a key by which to merge it with the other finalists'.

    That is its pass, and its place times the root of the finalist's mean runtime. So a slow finalist gets fewer runs at
    first: few are enough to show that it has lost. On their first few pairs the incumbent and the start take turns, so
    that even a race of two runs is a comparison.
    """
    results, record = search.results, search.results[config.id]
    timed = not results.objective.quality
    pace = 1 if config == search.start else 1 + RANK_DELAY * rank
    if timed and not results.objective.median:
        seen = len(record) + len(record.bounds)
        total = record.totals[-1] + sum(record.ahead.values()) + sum(record.bounds.values())
        pace *= math.sqrt(total / seen) if seen else 0.0

    def is_due(turn: _Turn) -> bool:
        return record.cost(turn.position) is None and record.bounds.get(turn.position, 0.0) < turn.cap

    while not is_due(queue[0]):
        queue.popleft()
    asked = set()
    for place, index, cap in filter(is_due, queue):
        if index not in asked:
            asked.add(index)
            key = cap, max(0, place) * pace, place
            yield key, request(results, config, index, cap if timed else None, "confirm")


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
