"""Two configurations' results on the same runs."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..history.objective import Objective
from ..records import SOLVED, InstanceSeed, Run
from ..scenario.problem import Problem
from .intervals import Floats


class Finished:
    """The finished runs of some configurations, each with its cost."""

    def __init__(self, problem: Problem, config_ids: Collection[str], runs: Iterable[Run]) -> None:
        scenario, own = problem.scenario, [run for run in runs if run.config_id in config_ids]
        self.objective = Objective.of(scenario, {}, problem.best_known)
        for run in own:
            self.objective.learn(run)
        self._runs: dict[str, dict[InstanceSeed, tuple[Run, float]]] = {name: {} for name in config_ids}
        for run in own:
            if (cost := self.objective.cost(run, scenario.cutoff_time)) is not None:
                self._runs[run.config_id].setdefault(InstanceSeed(run.instance, run.seed), (run, cost))

    def shared(self, *config_ids: str) -> list[InstanceSeed]:
        return [pair for pair in self._runs[config_ids[0]] if all(pair in self._runs[name] for name in config_ids)]

    def paired(self, before: str, after: str, pairs: Sequence[InstanceSeed]) -> Paired | None:
        """None unless both have all these pairs."""
        if not pairs or any(pair not in self._runs[name] for name in (before, after) for pair in pairs):
            return None
        return Paired(self.objective, [[self._runs[name][pair] for pair in pairs] for name in (before, after)])


class Paired:
    """Each array has a row for each of the two configurations, and a column for each run."""

    def __init__(self, objective: Objective, sides: Sequence[Sequence[tuple[Run, float]]]) -> None:
        self.objective, self.runs = objective, [[run for run, _ in side] for side in sides]
        self.instances = [run.instance for run in self.runs[0]]
        self.costs = np.array([[cost for _, cost in side] for side in sides])
        self.valid = ~np.isnan(self.costs).any(0)

    @cached_property
    def solved(self) -> Floats:
        """1 for a solved run, or under a quality for one that has a valid cost. Otherwise 0."""
        if self.objective.quality:
            return np.asarray(~np.isnan(self.costs + self.qualities), dtype=float)
        return np.array([[run.outcome == SOLVED for run in side] for side in self.runs], dtype=float)

    @property
    def both_solved(self) -> Floats:
        return np.asarray(self.solved.min(0))

    @cached_property
    def qualities(self) -> Floats:
        return np.array([[run.quality for run in side] for side in self.runs])

    def by_instance(self, values: Floats, kept: NDArray[Any] | None = None, *, median: bool = False) -> Floats:
        return by_instance(self.instances, values, kept, median=median)

    @cached_property
    def instance_costs(self) -> Floats:
        return self.by_instance(self.costs, self.valid, median=self.objective.median)

    @property
    def scores(self) -> tuple[float, float]:
        """Each instance counts once, however many runs it has."""
        costs = self.instance_costs
        if not costs.size:
            return math.nan, math.nan
        before, after = np.median(costs, 1) if self.objective.median else costs.mean(1)
        return float(before), float(after)

    @property
    def log_runtimes(self) -> Floats:
        """By instance, on the runs that both solve. A timer that says 0 is taken to mean a millisecond."""
        return self.by_instance(np.log(np.where(self.costs > 0, self.costs, 1e-3)), self.both_solved)

    def subset(self, columns: Sequence[int]) -> Paired:
        sides = zip(self.runs, self.costs, strict=True)
        return Paired(self.objective, [[(runs[at], costs[at]) for at in columns] for runs, costs in sides])


def by_instance(instances: Sequence[str], values: Floats, kept: NDArray[Any] | None, *, median: bool) -> Floats:
    """Reduces the `kept` columns to one for each instance, since the runs on one instance are not independent."""
    columns: dict[str, list[int]] = {}
    for column, name in enumerate(instances):
        if kept is None or kept[column]:
            columns.setdefault(name, []).append(column)
    if all(len(own) == 1 for own in columns.values()):
        return values[:, [own[0] for own in columns.values()]]
    return np.array([np.median(values[:, own], 1) if median else values[:, own].mean(1) for own in columns.values()]).T
