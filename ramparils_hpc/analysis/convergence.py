"""Each incumbent's score on one fixed set of runs, so that the scores of different times compare."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ..history.answers import Jury
from ..history.comparison import Comparison
from ..history.matched import Matched, costs_of
from ..history.objective import Objective
from ..history.order import PairOrder
from ..history.runhistory import RunHistory
from ..records import CAPPED, TEST, InstanceSeed
from ..scenario.problem import Problem
from ..store import checkpoint

FEWEST_SHARED = 3


class Standing(NamedTuple):
    """A configuration's score on the winner's training runs."""

    cost: float  # less is better
    shown: float  # as users see it
    runs: int  # of those that it has done itself. On the others it is taken to compare with the winner as on these.
    of: int


def standings(problem: Problem, folder: Path, winner_id: str, config_ids: Collection[str]) -> dict[str, Standing]:
    """Leaves out a configuration that has hardly a run in common with the winner."""
    objective, cutoff = (
        Objective.of(problem.scenario, problem.expected, problem.best_known),
        problem.scenario.cutoff_time,
    )
    history = RunHistory(objective, Jury(problem.space, problem.start, {}, lambda _: {}))
    pairs: dict[InstanceSeed, None] = {}
    for run in checkpoint.read_runs(folder, {winner_id, *config_ids}):
        # A run that the end of the budget cut short says nothing.
        if run.purpose != TEST and (run.outcome != CAPPED or run.purpose == "search"):
            history.add(run)
            pairs |= {InstanceSeed(run.instance, run.seed): None} if run.config_id == winner_id else {}
    history.revise(now=True)
    results = Comparison(history, PairOrder(list(pairs)), cutoff)
    best, found = costs_of(results, winner_id), {}
    whole, n = Matched(best, best, best, by_median=objective.median).scores[0], len(best)
    for name in config_ids:
        costs = costs_of(results, name)
        matched = Matched(costs, best, costs.keys() & best.keys(), by_median=objective.median)
        own, theirs = matched.scores
        if objective.counts_solved:
            cost = min(max(whole + own - theirs, 0.0), cutoff * objective.penalty)
        else:
            cost = whole + own - theirs if objective.quality or not theirs else whole * own / theirs
        if matched.count >= min(FEWEST_SHARED, n) and not math.isnan(cost):
            found[name] = Standing(cost, objective.shown(cost, n), matched.count, n)
    return found
