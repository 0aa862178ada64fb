"""The linear model behind the surrogate interface.

    y(c, i) = level(i) + sum over parameters p of effect(p, c[p])
                       + sum over some pairs (p, q) of effect(p, q, c[p], c[q]) + noise(i)

y is the logarithm of a runtime, or the normal score of a quality among the runs on its instance. `encoding` has the
priors, `fitting` and `regression` the posterior, `noise` the last term, and `sampling` the proposals. `trees`
learns what this model misses.
"""

from collections.abc import Callable, Mapping, Sequence
from random import Random

from ...history.objective import Objective
from ...space.model import Config, Space
from ..base import Advice, Features, Observation, Surrogate
from . import fitting, sampling
from .data import Scale
from .encoding import Encoding
from .posterior import Posterior
lazy from .trees import Trees  # scikit-learn is slow to import


class LinearSurrogate(Surrogate):
    def __init__(self, posterior: Posterior, objective: Objective) -> None:
        self._posterior, self._objective = posterior, objective
        self.rows = posterior.rows
        self.complexity = sum(basis.shape[1] for basis in posterior.encoding.bases)

    @classmethod
    def untrained(cls, space: Space, start: Config, objective: Objective, cutoff: float) -> Surrogate:
        return cls(Posterior(Encoding(space, start), Scale(objective, cutoff)), objective)

    def encode(self, config: Config) -> Features:
        return self._posterior.encoding.levels(config.active)

    def fit(self, observations: Sequence[Observation], cutoff: float, centre: Features, emphasis: float) -> Surrogate:
        scale = Scale(self._objective, cutoff, observations)
        return LinearSurrogate(fitting.fit(self._posterior, observations, scale, centre, emphasis), self._objective)

    def predict(self, features: Features) -> float:
        return float(self._posterior.predict(features))

    def best(self, centre: Config, rng: Random) -> Config:
        return sampling.favourite(self._posterior, centre, rng)

    def sample(self, centre: Config, count: int, rng: Random) -> list[Config]:
        return sampling.draw(self._posterior, centre, count, rng)

    def advise(
        self,
        observations: Sequence[Observation],
        describe: Callable[[int], Sequence[float]],
        incumbent: Config,
        costs: Mapping[int, float],
        rng: Random,
    ) -> Advice:
        starts = [self.best(incumbent, rng), *self.sample(incumbent, 10, rng)]
        is_summed = not (self._objective.quality or self._objective.median)
        trees = Trees(self._posterior, observations, describe, costs, rng)
        return trees.advise(incumbent, starts, is_summed=is_summed)

    def residual(self, effect: float, instance: int, cost: float) -> float:
        return min(self._posterior.scale(instance, cost) - self.level(instance) - effect, fitting.WORST)

    def level(self, instance: int) -> float:
        return self._posterior.intercept(instance)

    def finished_runs(self, instance: int) -> float | None:
        return self._posterior.counts.get(instance)

    def precision(self, instance: int) -> float:
        noise = self._posterior.noise
        return noise.of(instance).precision / noise.usual.precision

    def novelty(self, instance: int) -> float:
        return self.precision(instance) / self._posterior.noise.of(instance).saturation ** 2
