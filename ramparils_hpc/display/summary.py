"""The summary that ends a tuning run."""

from collections.abc import Iterator

from ..records import CRASHED, SOLVED, STOPPED, UNSOLVED
from ..search.state import DONE
from ..search.tuner import Tuner
from ..store.status import Snapshot
from ..units import count, scores
from . import wording
from .journal import Journal, changes


def summary(tuner: Tuner, journal: Journal, now: Snapshot) -> str:
    search = tuner.lead
    best, total = search.state.incumbent, len(search.results.pairs)
    of = total if tuner.scenario.deterministic and not search.state.noise else None
    changed = changes(search.start, best) or "none: nothing beat the starting configuration"
    rows = [("Best", best.id), ("Score", wording.score(now, of)), ("Changes", changed)]
    rows += [("Repeats", _spread(tuner))] if tuner.searches[1:] else []
    rows += [("Runs", wording.runs(now)), ("Budget", wording.budget(now))]
    if now.asked_seconds:
        obtained = min(1.0, now.slot_seconds / now.asked_seconds)
        rows.append(
            (
                "Slots",
                f"{now.busy_share:.0%} busy; {obtained:.0%} of the capacity asked for was obtained while the clock ran",
            )
        )
    rows += wording.faults(now)
    rows += [("Note", remark) for remark in _remarks(tuner, journal, now)]
    return wording.aligned(rows)


def _spread(tuner: Tuner) -> str:
    """How each search's own best does, on the runs that all of them have."""
    search = tuner.lead
    own = (
        search.trajectory[-2].config if search.state.stage == DONE and search.trajectory[1:] else search.state.incumbent
    )
    bests = [own, *(other.state.incumbent for other in tuner.searches[1:])]
    n = min(search.results.finished(best.id) for best in bests)
    if not n:
        return "no run in common"
    costs = sorted(search.results.score(best.id, n) for best in bests)
    ends = scores(tuner.scenario.objective_name, *(search.results.objective.shown(cost, n) for cost in costs))
    return f"the {len(bests)} searches ended at {', '.join(ends)} on the same {count(n, 'run')}"


def _dispute(tuner: Tuner) -> str:
    answers = tuner.history.jury
    instance, sides = next(iter(answers.disputed.items()))
    sat, unsat = (
        f"{min(side, default='none')}{f' and {len(side) - 1} more' if len(side) > 1 else ''}" for side in sides
    )
    believed = answers.belief(instance)
    if believed is None:
        ruling = "The evidence cannot tell which is right, so neither could win. Put the answer in the instance list."
    else:
        source = "The instance list says" if instance in answers.expected else "The evidence is for"
        ruling = f"{source} {'SAT' if believed else 'UNSAT'}, and those who deny it could not win."
    return (
        f"Configurations contradict each other{', or the list,' * bool(answers.expected)} on "
        f"{count(len(answers.disputed), 'instance')}. On {instance}, {sat} answered SAT, and {unsat} UNSAT. {ruling}"
    )


def _remarks(tuner: Tuner, journal: Journal, now: Snapshot) -> Iterator[str]:
    search, scenario = tuner.lead, tuner.scenario
    if search.state.stage != DONE:
        yield "The run was stopped before its final race. It can be resumed."
    if search.state.exhausted:
        yield "The space is exhausted: every configuration was tried, so the search ended early."
    if now.outcomes.get(CRASHED):
        cause = journal.first_crash.partition("\ncrashed: ")[2].partition("\n")[0]
        yield f"{count(now.outcomes[CRASHED], 'run')} crashed{cause and f'; the first because {cause}'}. See run.log."
    for instance, times in journal.crashes_on.most_common(1):
        if (
            times > max(2, 0.8 * journal.crashes_on.total())
            and len({pair.instance for pair in search.results.pairs}) > 1
        ):
            yield f"Most of the crashes were on {instance}. Is that instance sound?"
    if tuner.history.jury.disputed:
        yield _dispute(tuner)
    if search.state.noise:
        yield (
            f"The solver is not deterministic: one run varies by {search.state.noise:.0%}. So the finalists were "
            "judged on fresh runs, and only a lead beyond that noise could replace the start."
        )
    if (
        scenario.run_obj == "quality"
        and not scenario.anytime
        and now.outcomes.get(SOLVED)
        and (now.outcomes.get(UNSOLVED) or now.outcomes.get(STOPPED))
    ):
        yield (
            "A stopped run's quality did not count on instances where another run finished. "
            "If the solver reports its best so far, set `anytime: true`."
        )
    if scenario.run_obj == "runtime" and tuner.history.totals.succeeded and not tuner.history.totals.reported_time:
        yield "Every run reported a runtime of 0, so nothing could be compared. Have the wrapper report the real time."
    if scenario.usable_floor is not None and search.results.objective.floor < scenario.usable_floor:
        yield "A run's quality was below quality_floor, so capping was turned off. Lower the floor."
    if scenario.best_known_file and "gap" in scenario.objective_name and (now.default_score or 0) < 0:
        remedy = f"set `maximize: {str(not scenario.maximize).lower()}`"
        yield f"Even the default beats the best known qualities. If they are meant the other way round, {remedy}."
    if len(now.cpu_models) > 1:
        yield f"The workers had a mix of CPU models ({'; '.join(now.cpu_models)}). Set slurm.constraint to one."
