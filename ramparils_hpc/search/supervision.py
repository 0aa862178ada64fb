"""Takes one search through the phases of deepening, and steps in when its approach cannot go on as it is."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from .approach import Approach
from .judge import Judge
from .search import Search
from .want import Step, Want, request, until

# When every run has crashed: the start is tried on so many instances, then so many random configurations and
# neighbours.
SCREEN_INSTANCES, SCREEN_RANDOM, SCREEN_NEIGHBOURS = 5, 20, 40
REMATCHED = 5  # of the latest incumbents


def through_phases(approach: Approach[Any], is_closing: Callable[[], bool]) -> Step[None]:
    """Runs the approach in each phase until the phase's deadline, or until `is_closing` calls for the final race."""
    search = approach.search
    budget, phases, totals = search.setting.budget, search.setting.phases, search.setting.history.totals
    while True:
        number, final = search.state.phase, search.state.phase == len(phases) - 1
        if search.scenario.iterative_deepening:
            search.note("phase", number=number + 1, of=len(phases), phase=search.phase, limit=budget.limit)
        exhausted = yield from until(lambda: is_closing() or budget.spent >= search.phase.deadline, _guarded(approach))
        if final or is_closing() or totals.only_crashes:
            search.commit(exhausted=exhausted and final)
            return
        search.commit(search.state.at_start_of_phase(), phase=number + 1)


def _guarded(approach: Approach[Any]) -> Step[None]:
    """Runs the approach, and restarts it if every run so far has crashed or the incumbent gave a wrong answer."""
    search, totals = approach.search, approach.search.setting.history.totals
    while True:
        if totals.only_crashes:
            yield from until(lambda: not totals.only_crashes, _screen(search))
            if totals.only_crashes:
                return
        if search.refuted(search.state.incumbent.id):
            search.note("refuted", config=search.state.incumbent)
            earlier = (entry.config for entry in reversed(search.trajectory))
            best = next((config for config in earlier if not search.refuted(config.id)), search.start)
            search.move_to(best, search.results.finished(best.id))
        if search.state.rematch:
            yield from _rematch(search)
        if (yield from until(lambda: totals.only_crashes or search.refuted(search.state.incumbent.id), approach.run())):
            return


def _rematch(search: Search[Any]) -> Step[None]:
    """After results were voided, the latest incumbents are compared again on the results that stand."""
    n = min(max(search.state.fidelity, search.trajectory[-1].n_runs if search.trajectory else 0), search.phase.n)
    latest, judge = (
        [*dict.fromkeys(entry.config for entry in reversed(search.trajectory))][:REMATCHED],
        Judge(search, n),
    )
    while n:
        best = search.state.incumbent
        if not (winner := (yield from judge.first_better([config for config in latest if config != best], best))):
            break
        search.move_to(winner, n)
    search.commit(rematch=False)


def _screen(search: Search[Any]) -> Step[None]:
    """Tells a broken wrapper from a bad start, by trying other instances and other configurations."""
    results, space, start, rng = search.results, search.space, search.start, search.rng("screen")
    spread = range(0, len(results.pairs), max(1, len(results.pairs) // SCREEN_INSTANCES))
    others = [space.random(rng, start) for _ in range(SCREEN_RANDOM)]
    others += islice(space.neighbours(start, rng), SCREEN_NEIGHBOURS)
    trials = [(start, index) for index in spread] + [(c, spread[k % len(spread)]) for k, c in enumerate(others)]
    while runs := [
        request(results, config, index, None, "search")
        for config, index in dict.fromkeys(trials)
        if results[config.id].cost(index) is None
    ]:
        yield Want(runs, lambda _: True)
