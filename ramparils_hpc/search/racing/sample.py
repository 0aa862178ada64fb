"""The runs that the model learns from, on the scale on which effects add up."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..objective import Objective
from .encoding import Floats, Levels

# Timers report 0 for the quickest runs.
RESOLUTION = 0.002
_NORMAL = NormalDist()


class Observation(NamedTuple):
    config_id: str
    levels: Levels
    instance: int
    cost: float
    capped: bool


class Scale:
    """Runtimes become logarithms. Qualities have no natural unit, so they become normal scores per instance."""

    def __init__(self, objective: Objective, cutoff: float, observations: Sequence[Observation] = ()) -> None:
        self.quality, self._cutoff = objective.quality, cutoff
        self._failure = math.log(cutoff + RESOLUTION) + 0.3 * math.log(objective.penalty)
        self._seen: dict[int, list[float]] = {}
        for observation in observations if self.quality else ():
            self._seen.setdefault(observation.instance, []).append(_worst_if_invalid(observation.cost))
        for costs in self._seen.values():
            costs.sort()

    def __call__(self, instance: int, cost: float) -> float:
        if not self.quality:
            return math.log(cost + RESOLUTION) if cost < self._cutoff else self._failure
        costs, cost = self._seen.get(instance, []), _worst_if_invalid(cost)
        return _NORMAL.inv_cdf(((bisect_left(costs, cost) + bisect_right(costs, cost)) / 2 + 0.5) / (len(costs) + 1))

    def censors(self, observation: Observation) -> bool:
        return not self.quality and (observation.capped or observation.cost >= self._cutoff)


def _worst_if_invalid(cost: float) -> float:
    return math.inf if math.isnan(cost) else cost


class Sample(NamedTuple):
    """Observations as arrays, sorted by instance."""

    levels: Levels
    instances: Levels
    y: Floats
    censored: Levels  # the rows whose y is a lower bound
    repeats: Floats  # how many rows each row's configuration has

    @classmethod
    def of(cls, observations: Sequence[Observation], scale: Scale) -> "Sample":
        rows = sorted(observations, key=lambda row: row.instance)
        _, which, counts = np.unique([hash(row.config_id) for row in rows], return_inverse=True, return_counts=True)
        return cls(
            np.array([row.levels for row in rows]),
            np.array([row.instance for row in rows]),
            np.array([scale(row.instance, row.cost) for row in rows]),
            np.flatnonzero([scale.censors(row) for row in rows]),
            counts[which].astype(float),
        )
