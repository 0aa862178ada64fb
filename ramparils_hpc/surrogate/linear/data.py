"""The runs that the model learns from, on the scale on which effects add up."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ...history.objective import Objective
from ..base import RESOLUTION, Observation
from .encoding import Floats, Levels

_NORMAL = NormalDist()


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
    y: Floats
    exact: Floats  # 0 where y is a lower bound, else 1
    repeats: Floats  # how many rows each row's configuration has
    instances: list[int]
    starts: Levels  # the first row of each of them
    group: Levels  # each row's place among them

    @classmethod
    def of(cls, observations: Sequence[Observation], scale: Scale) -> Sample:
        rows = sorted(observations, key=lambda row: row.instance)
        _, which, counts = np.unique([hash(row.config_id) for row in rows], return_inverse=True, return_counts=True)
        instances, starts, group = np.unique([row.instance for row in rows], return_index=True, return_inverse=True)
        return cls(
            np.array([row.features for row in rows]),
            np.array([scale(row.instance, row.cost) for row in rows]),
            np.array([not scale.censors(row) for row in rows], dtype=float),
            counts[which].astype(float),
            instances.tolist(),
            starts,
            group,
        )

    @property
    def censored(self) -> Levels:
        return np.flatnonzero(self.exact == 0)

    def sums(self, values: Floats) -> Floats:
        """The sum of the values for each instance."""
        return np.add.reduceat(values, self.starts)

    def weighted_sums(self, rows: Floats, weight: Floats) -> Floats:
        """The weighted sum of a matrix's rows for each instance. A product for each is 20 times as fast as `sums`."""
        parts = (np.split(whole, self.starts[1:]) for whole in (weight.astype(rows.dtype), rows))
        return np.array(list(map(np.dot, *parts, strict=True)))
