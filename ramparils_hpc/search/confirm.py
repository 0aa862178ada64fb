"""The final race. An incumbent may owe its place to a few lucky runs, so the finalists meet on many."""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ..records import RunKey
from ..space.model import Config
from .budget import Amount
from .context import Search
from .state import Finalist
from .table import BETTER
from .want import Need, Request, Step, Want, covers, request

RECENT = 4
MARGIN = 1.3
DISPUTES_TRIED = 3
# To replace the start, a noisy solver's winner must lead by this many standard deviations of the noise.
CLEAR_LEAD, FEWEST_FRESH_RUNS = 2.0, 3


def finalists(search: Search) -> list[Finalist]:
    """The incumbent, those just before it, the one that was crowned on the most runs, and the start.

    Challengers that were still on their way take the places of the older incumbents.
    """
    reigns, incumbent = search.reigns, search.state.incumbent
    field = dict.fromkeys([incumbent, *(other.state.incumbent for other in search.others)], 0)
    for config in (hopefuls := list(search.hopefuls())):
        field.setdefault(config, min(search.state.fidelity, search.table.finished(incumbent.id)))
    proven = max(range(len(reigns)), key=lambda index: (reigns[index].n_runs, index), default=0)
    for index in reversed(range(len(reigns) - 1)):
        if (len(field) < RECENT and not hopefuls) or index in (proven, 0):
            field.setdefault(reigns[index].config, reigns[index + 1].n_runs)
    field.setdefault(search.start, 0)
    return [Finalist(*entry) for entry in field.items() if not search.answers.refuted(entry[0].id)]


def cost(search: Search, field: list[Finalist]) -> Amount:
    """What it would take to give all finalists all runs."""
    n, runs, seconds = search.fresh_runs if search.state.noise else len(search.table.tasks), 0, 0.0
    usual = search.wall_time / search.finished if search.finished else search.scenario.cutoff_time
    for config, _ in field:
        # A short cutoff hides both how long runs take and which of them will have to be redone.
        record = search.table[config.id]
        missing = n - len(record) * (search.table.cutoff == search.scenario.cutoff_time and not search.state.noise)
        runs += missing
        seconds += missing * max(usual, record.wall_time / max(1, len(record))) * MARGIN
    seconds *= search.scenario.cutoff_time / search.table.cutoff
    slots = search.slots * (1 + len(search.others))
    in_progress = search.width * (1 + len(search.others)) - 1  # these are cancelled first, and count as runs
    return Amount(seconds / slots + (search.longest_run + 0.5) * bool(runs), seconds, runs + in_progress)


def race(search: Search, field: list[Finalist]) -> Step[None]:
    table, n = search.table, len(search.table.tasks)
    while needs := {
        config.id: Need(config, n)
        for config, _ in field
        if table.finished(config.id) < n and not search.answers.refuted(config.id)
    }:
        lists = [_paced(search, need.config) for need in needs.values()]
        urgent = _on_disputed(search, needs.values())
        rest = (run for _, run in heapq.merge(*lists, key=lambda entry: entry[0]) if run.key not in urgent)
        yield Want(chain(urgent.values(), rest), covers(table, needs))


def _on_disputed(search: Search, needs: Iterable[Need]) -> dict[RunKey, Request]:
    """A finalist may share a liar's fault and not have met the instances that show it, so those come first."""
    table, disputed = search.table, search.answers.disputed
    places = (index for index, task in enumerate(table.tasks) if task.instance in disputed)
    runs = (
        request(table, config, index, None, "confirm")
        for index in islice(places, min(len(disputed), DISPUTES_TRIED))
        for config, *_ in needs
        if config != search.start and table[config.id].cost(index) is None
    )
    return {run.key: run for run in runs}


def _paced(search: Search, config: Config) -> Iterator[tuple[float, Request]]:
    """A slow finalist is given fewer runs at first, since it has provably lost long before it has done as many."""
    table, record = search.table, search.table[config.id]
    timed = not table.objective.quality
    pace = 1.0
    if timed and not table.objective.median:
        seen = len(record) + len(record.bounds)
        total = record.totals[-1] + sum(record.ahead.values()) + sum(record.bounds.values())
        pace = math.sqrt(total / seen) if seen else 0.0
    for index in table.missing(config.id, len(table.tasks)):
        yield (index + 1) * pace, request(table, config, index, table.cutoff if timed else None, "confirm")


def winner(search: Search, field: list[Finalist]) -> Config:
    """Each pair is judged on the longest prefix that settles it. The first runs to finish are the fast ones."""
    table = search.table
    sound = [finalist for finalist in field if not search.answers.refuted(finalist.config.id)]
    best = sound[0].config if sound else search.start
    for rival, lost_on in sound[1:]:
        shared, longest = sorted((table.finished(rival.id), table.finished(best.id)))
        for n in range(longest, max(shared, lost_on * (not search.is_on_fresh_runs), 1) - 1, -1):
            if (order := table.compare(rival.id, best.id, n)) is not None:
                best = rival if order == BETTER else best
                break
    return search.start if search.is_on_fresh_runs and _may_be_luck(search, best) else best


def _may_be_luck(search: Search, best: Config) -> bool:
    """Whether noise alone could explain its lead over the start, on the runs that both have.

    With a relative noise s, the difference of the two totals has a standard deviation of s * sqrt(sum of cost^2).
    """
    table, ids = search.table, (search.start.id, best.id)
    n = min(map(table.finished, ids))
    if n < FEWEST_FRESH_RUNS or any(table[name].crashes(n) for name in ids):
        return False
    highest = math.inf if table.objective.quality else table.cutoff  # a penalty is no measure of the noise
    spread = search.state.noise * math.hypot(*(min(cost, highest) for name in ids for cost in table[name].costs[:n]))
    return n * (table.score(ids[0], n) - table.score(ids[1], n)) < CLEAR_LEAD * spread
