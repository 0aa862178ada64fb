"""What racing needs of a surrogate model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from ..history.objective import Objective
from ..space.model import Config, Space

Features = Any  # a configuration as the model encodes it
RESOLUTION = 0.002  # seconds; timers report 0 for the quickest runs, which has no logarithm


class Observation(NamedTuple):
    """A run, as a model learns from it."""

    config_id: str
    features: Features
    instance: int
    cost: float  # a lower bound if the run was capped
    capped: bool


class Lead(NamedTuple):
    """A configuration that should beat the incumbent, once it is seen that instances respond differently."""

    config: Config
    correction: float  # what to add to its predicted effect for that


class Advice(NamedTuple):
    leads: list[Lead]  # best first
    vetoes: set[tuple[str, str]]  # the parameter values that are predicted to help, but hurt on the costly instances


class Surrogate(ABC):
    """A fitted model. It never changes, so that a new one can be fitted in the background while this one is in use.

    It predicts on a scale of its own on which a configuration's effect and an instance's level add up. For runtimes
    that scale is the natural logarithm. Instances are numbers.
    """

    rows: int  # the observations that it was fitted to
    complexity: int  # roughly how many numbers it has to learn

    @classmethod
    @abstractmethod
    def untrained(cls, space: Space, start: Config, objective: Objective, cutoff: float) -> Surrogate: ...

    @abstractmethod
    def encode(self, config: Config) -> Features: ...

    @abstractmethod
    def fit(self, observations: Sequence[Observation], cutoff: float, centre: Features, emphasis: float) -> Surrogate:
        """A new model.

        Runs near `centre` matter most, and a run counts by its instance's runtime to the power `emphasis`.
        """

    @abstractmethod
    def predict(self, features: Features) -> float:
        """The configuration's effect."""

    @abstractmethod
    def best(self, centre: Config, rng: Random) -> Config:
        """The best configuration if the model is right."""

    @abstractmethod
    def sample(self, centre: Config, count: int, rng: Random) -> list[Config]:
        """Configurations near `centre` that may well be the best, given how unsure the model is."""

    @abstractmethod
    def advise(
        self,
        observations: Sequence[Observation],
        describe: Callable[[int], Sequence[float]],
        incumbent: Config,
        costs: Mapping[int, float],
        rng: Random,
    ) -> Advice:
        """How to lower the sum of the incumbent's `costs`, which are by instance.

        `describe` gives an instance's features, or none. This may take ten times as long as a fit.
        """

    @abstractmethod
    def residual(self, effect: float, instance: int, cost: float) -> float:
        """How much worse a run was than predicted for a configuration with this effect."""

    @abstractmethod
    def level(self, instance: int) -> float:
        """The instance's part in a prediction. For one that it has not seen, that of a usual instance."""

    @abstractmethod
    def finished_runs(self, instance: int) -> float | None:
        """How many uncensored runs on the instance it has seen. None if it has seen no run there at all."""

    @abstractmethod
    def precision(self, instance: int) -> float:
        """What a run on the instance says about a configuration, relative to a run on a usual instance."""

    @abstractmethod
    def novelty(self, instance: int) -> float:
        """What one more run on the instance would add to the model, on the same scale."""
