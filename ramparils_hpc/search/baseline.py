"""Keeps the start measured during the search, so that `status` can compare the incumbent with it on enough runs."""

import math
from typing import Any

from ..request import Request
from .search import Search
from .want import Step, request

PAIRS = 30  # are enough for a progress display; the final race goes on from there
SHARE = 0.05  # of the runs, and of the solver time
FROM_RUNS = 200  # a shorter search needs all its runs for itself


def add_to(search: Search[Any], step: Step[None]) -> Step[None]:
    """Passes on what the step wants, with a run of the start in front when one is due."""
    asked = None
    for want in step:
        asked = asked if asked and _is_open(search, asked) else _next_run(search)
        yield want.led_by(asked)


def _is_open(search: Search[Any], asked: Request) -> bool:
    results = search.results
    record, index = results[search.start.id], results.index[asked.key[1:3]]
    is_capped = record.bounds.get(index, 0) >= (asked.cap or math.inf)
    return asked.key.cutoff == results.cutoff and record.cost(index) is None and not is_capped


def _next_run(search: Search[Any]) -> Request | None:
    """The start's first run that the incumbent has and the start lacks, if its share pays for that."""
    results, totals, start = search.results, search.setting.history.totals, search.start
    record = results[start.id]
    if totals.finished < FROM_RUNS or len(record) + len(record.bounds) >= min(PAIRS, SHARE * totals.finished):
        return None
    if search.is_repeatable or (index := results.begun(start.id)) >= results.begun(search.state.incumbent.id):
        return None
    if results.objective.quality:
        return request(results, start, index, None, "search")
    times = [min(time, results.cutoff) for time in (*record.costs, *record.ahead.values(), *record.bounds.values())]
    allowed = SHARE * totals.reported_time - sum(times)
    if allowed <= max(times, default=0.0):
        return None
    return request(results, start, index, allowed if search.saves_by_capping else None, "search")
