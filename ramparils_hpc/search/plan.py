"""A whole tuning run: its phases, the final race, and the checks that can cut in at any step."""

from collections.abc import Callable
from itertools import islice

from ..space.model import Config
from . import confirm
from .context import Search
from .crosscheck import CrossCheck
from .ils import Ils
from .judge import Judge
from .state import BROKEN, CONFIRM, DONE, SEARCH
from .team import Team
from .want import RESTART, SETTLE, Step, Want, request

SCREEN_INSTANCES, SCREEN_RANDOM, SCREEN_NEIGHBOURS = 5, 20, 40


def is_finished(search: Search) -> bool:
    return search.state.stage == DONE and (search.state.budget == search.budget.label or search.budget.over)


def tuning(team: Team) -> Step[None]:
    search = team.lead
    if search.state.budget != search.budget.label:
        was_on_fresh_runs, sequel = search.is_on_fresh_runs, _sequel(search) if search.state.stage == DONE else {}
        search.commit(stage=SEARCH, budget=search.budget.label, finalists=(), **sequel)
        if was_on_fresh_runs:
            yield RESTART
    if search.state.stage == SEARCH:
        steps = [_phases(member, lambda: _closing(search)) for member in team.searches]
        yield from CrossCheck(search).add_to(team.together(steps))
        if search.state.exhausted or _only_crashes(search):
            yield SETTLE  # there is budget left, so if results are voided the search can go on
    if _only_crashes(search):
        search.commit(stage=BROKEN)
        return
    search.spare = tuple
    field = list(search.state.finalists) or confirm.finalists(search)
    if search.scenario.confirm:
        last, was_on_fresh_runs = len(search.phases) - 1, search.is_on_fresh_runs
        search.enter_phase(last)
        fidelity = search.state.fidelity * (search.state.phase == last)
        search.commit(stage=CONFIRM, phase=last, fidelity=fidelity, finalists=tuple(field))
        if search.is_on_fresh_runs != was_on_fresh_runs:
            yield RESTART
        search.note("confirm", finalists=len(field))
        yield from _until(lambda: search.budget.over, confirm.race(search, field))
    yield SETTLE
    best = confirm.winner(search, field if search.scenario.confirm else field[: 1 + len(search.others)])
    if not search.reigns and best != search.start:
        search.crown(search.start, search.table.finished(search.start.id))
    search.crown(best, search.table.finished(best.id))
    search.commit(stage=DONE, finalists=())
    search.note("summary", state=search.state, incumbents=len({reign.config for reign in search.reigns}) - 1)


def _sequel(search: Search) -> dict[str, object]:
    """The search goes on from the winner. In a race, beating it takes all the runs that it won on."""
    best, fidelity = search.state.incumbent, search.state.fidelity
    if search.scenario.approach == "racing":
        fidelity = max(fidelity, min(search.table.finished(best.id), search.phase.n))
    return {"home": best, "current": best, "fidelity": fidelity}


def _rematch(search: Search) -> Step[None]:
    """After results were voided, the latest incumbents meet again on those that stand."""
    n = min(max(search.state.fidelity, search.reigns[-1].n_runs if search.reigns else 0), search.phase.n)
    rivals = [*dict.fromkeys(reign.config for reign in reversed(search.reigns))][: confirm.RECENT + 1]
    judge = Judge(search, n)
    while n and (winner := (yield from judge.first_better(_but_incumbent(search, rivals), search.state.incumbent))):
        search.crown(winner, n)
        search.commit(home=winner, current=winner)
    search.commit(rematch=False)


def _but_incumbent(search: Search, configs: list[Config]) -> list[Config]:
    return [config for config in configs if config != search.state.incumbent]


def _phases(search: Search, closing: Callable[[], bool]) -> Step[None]:
    while True:
        state, phase, final = search.state, search.phase, search.state.phase == len(search.phases) - 1
        if search.scenario.iterative_deepening:
            search.note("phase", number=state.phase + 1, of=len(search.phases), phase=phase, limit=search.budget.limit)
        exhausted = yield from _until(
            lambda: closing() or search.budget.spent >= search.phase.deadline, _guarded(search)
        )
        if final or closing() or _only_crashes(search):
            search.commit(exhausted=exhausted and final)
            return
        best = search.state.incumbent
        search.enter_phase(state.phase + 1)
        search.commit(phase=state.phase + 1, fidelity=0, home=best, current=best, failures=0, moved=False)


def _closing(search: Search) -> bool:
    """Whether the budget that is left belongs to the final race."""
    budget, share = search.budget, search.scenario.confirm
    return budget.spent >= 1 - share and budget.leaves_only(confirm.cost(search, confirm.finalists(search)), share)


def _guarded(search: Search) -> Step[None]:
    """The approach, entered again whenever the ground has moved under it."""
    while True:
        if _only_crashes(search):
            yield from _until(lambda: not _only_crashes(search), _screen(search))
            if _only_crashes(search):
                return
        if search.answers.refuted(search.state.incumbent.id):
            search.note("refuted", config=search.state.incumbent)
            sound = next((r.config for r in reversed(search.reigns) if not search.answers.refuted(r.config.id)), None)
            best = sound or search.start
            search.crown(best, search.table.finished(best.id))
            search.commit(home=best, current=best)
        if search.state.rematch:
            yield from _rematch(search)

        def shaken() -> bool:
            return _only_crashes(search) or search.answers.refuted(search.state.incumbent.id)

        if (yield from _until(shaken, _approach(search))):
            return


def _approach(search: Search) -> Step[None]:
    if search.scenario.approach != "racing":
        return Ils(search).run()
    from .racing.race import Race  # NumPy is slow to import

    return Race(search).run()


def _only_crashes(search: Search) -> bool:
    return 0 < search.crashed == search.finished


def _screen(search: Search) -> Step[None]:
    """Tells a broken wrapper from a bad start, by trying other instances and other configurations."""
    table, space, start, rng = search.table, search.space, search.start, search.rng("screen")
    spread = range(0, len(table.tasks), max(1, len(table.tasks) // SCREEN_INSTANCES))
    others = [space.random(rng, start) for _ in range(SCREEN_RANDOM)]
    others += islice(space.neighbours(start, rng), SCREEN_NEIGHBOURS)
    trials = [(start, index) for index in spread] + [(c, spread[k % len(spread)]) for k, c in enumerate(others)]
    while runs := [
        request(table, config, index, None, "search")
        for config, index in dict.fromkeys(trials)
        if table[config.id].cost(index) is None
    ]:
        yield Want(runs, lambda _: True)


def _until(stop: Callable[[], bool], step: Step[None]) -> Step[bool]:
    """Whether the step came to its own end. It sees the latest results before it is stopped."""
    for want in step:
        if stop():
            return False
        yield want
    return True
