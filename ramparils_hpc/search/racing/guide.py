"""The model at work: it takes in results, is refitted in the background, and says what to try and what to expect."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from itertools import accumulate
from operator import mul
from random import Random

from ...records import CAPPED
from ...space.model import Config
from ..context import Search
from . import model, proposals
from .encoding import Encoding, Levels
from .forecast import Forecast
from .sample import RESOLUTION, Observation, Scale

REFIT_GROWTH, FEWEST_ROWS = 0.08, 4
POOL_GROWTH, POOL_PER_SLOT, SMALLEST_POOL = 1.1, 0.8, 4
# Runs per weight of the model at which the preference for quick instances has halved.
MATURE = 25
# With many slots, very quick runs would only wait for the driver, which takes about this long for each.
FEW_SLOTS, DRIVER_TIME = 32, 0.001
# Until an instance has this many finished runs, one on it gets this many typical durations.
KNOWN, LEASH = 2, 3.5
# Powers of an instance's runtime: against it when tasks are picked early on, and for it in the mature fit.
THRIFT, EMPHASIS = 2.5, 0.7
# Of proposals: short random walks, blind perturbations once mature, steps in a range, and draws around the incumbent.
RANDOM_SHARE, PERTURBED_SHARE, REFINED_SHARE, INCUMBENT_SHARE = 0.05, 0.5, 0.15, 0.3


class Guide:
    def __init__(self, search: Search, rng: Random) -> None:
        self._search, self._table, self._rng = search, search.table, rng
        self._encoding = Encoding(search.space, search.start)
        self._weights = sum(basis.shape[1] for basis in self._encoding.bases)
        numbers: dict[str, int] = {}
        self.instance = [numbers.setdefault(task.instance, len(numbers)) for task in self._table.tasks]
        self.forecast = Forecast(self._encoding, Scale(self._table.objective, self._table.cutoff))
        self.favourite = search.state.incumbent
        self.pool = 1
        self._typical = math.inf
        self._ranges = any(parameter.span for parameter in search.space.parameters.values())
        self._rows: dict[tuple[str, int], Observation] = {}
        self._fresh = self._forgotten = 0
        self._fitting: Future[tuple[Forecast, Config]] | None = None
        self._proposals: list[Config] = []
        self._levels: dict[str, Levels] = {}
        self._predictions: dict[str, float] = {}
        self._odds: list[float] = []
        self._widen()

    def levels(self, config: Config) -> Levels:
        if config.id not in self._levels:
            self._levels[config.id] = self._encoding.levels(config.active)
        return self._levels[config.id]

    def update(self, running: Callable[[], Iterable[Config]]) -> bool:
        """Returns whether there is a new forecast."""
        search, table = self._search, self._table
        if not self.forecast.rows:
            self._widen()  # workers are still arriving
        while search.recent:
            run, config = search.recent.popleft()
            index = table.index.get((run.instance, run.seed))
            cost = run.runtime if run.outcome == CAPPED else table.objective.cost(run, table.cutoff)
            if index is not None and cost is not None and not (run.outcome == CAPPED and table.objective.quality):
                self._fresh += self._add(self._rows, config, index, cost, run.outcome == CAPPED)
        if len(self._rows) > search.memory * 1.25:
            self._forgotten = min(self._forgotten + len(self._rows) - search.memory, 2 * search.memory)
            self._rows = dict(list(self._rows.items())[-search.memory :])
        # Fits go on getting rarer for a while after the memory is full, since the model has settled by then.
        due = max(FEWEST_ROWS, REFIT_GROWTH * (self.forecast.rows + self._forgotten))
        if self._fitting is None and self._fresh >= due:
            self._start_fit(running())
        if self._fitting is None or not self._fitting.done():
            return False
        (self.forecast, self.favourite), self._fitting = self._fitting.result(), None
        self._proposals, self._predictions = [], {}
        self._levels = {config.id: self.levels(config) for config in running()}
        self._widen()
        return True

    def _add(
        self, rows: dict[tuple[str, int], Observation], config: Config, index: int, cost: float, capped: bool
    ) -> bool:
        known = rows.get((config.id, index))
        if (capped and not cost > 0) or (known and (not known.capped or (capped and cost <= known.cost))):
            return False
        rows[config.id, index] = Observation(config.id, self.levels(config), self.instance[index], cost, capped)
        return True

    def _start_fit(self, running: Iterable[Config]) -> None:
        rows, self._fresh = dict(self._rows), 0
        for config in running:  # or the model would hear of the fast runs only
            for index, bound in self._table[config.id].bounds.items():
                self._add(rows, config, index, bound, True)
        last, centre, rng = self.forecast, self.favourite, Random(self._rng.random())
        objective, cutoff, levels = self._table.objective, self._table.cutoff, self.levels(centre)
        emphasis = 0.0 if objective.quality or objective.median else EMPHASIS * self.maturity**2

        def think() -> tuple[Forecast, Config]:
            observations = list(rows.values())
            forecast = model.fit(last, observations, Scale(objective, cutoff, observations), levels, emphasis)
            return forecast, proposals.favourite(forecast, centre, rng)

        self._fitting = self._search.background(think)

    def reorder(self, order: list[int]) -> None:
        self.instance[: len(order)] = [self.instance[old] for old in order]
        new = {old: index for index, old in enumerate(order)}
        self._rows = {(name, new.get(index, index)): row for (name, index), row in self._rows.items()}
        self._widen()

    @property
    def maturity(self) -> float:
        """From 0 toward 1, as runs come to outnumber what the model has to learn."""
        return self._search.finished / (self._search.finished + MATURE * (self._weights + 10))

    def _widen(self) -> None:
        """Proposals are tried on a growing pool of tasks, at first on quick ones, which teach as much for less."""
        search = self._search
        wanted = round(
            max((POOL_GROWTH + self.maturity**2) * math.sqrt(search.finished), min(POOL_PER_SLOT * search.slots, 64))
        )
        self.pool = min(max(self.pool, SMALLEST_POOL, wanted, search.state.fidelity), search.phase.n)
        thrift = THRIFT * (1 - self.maturity)
        durations = [self.duration(index) for index in range(self.pool)]
        odds = [duration**-thrift * self._novelty(index) for index, duration in enumerate(durations)]
        self._odds = list(accumulate(odds))
        if self.forecast.rows:
            self._typical = sum(map(mul, odds, durations)) / self._odds[-1]

    def patience(self, index: int, multiple: float) -> float:
        """When to give up a proposal's run: at a multiple of the favourite's time, or sooner on an unknown task."""
        leash = LEASH * self._typical / (1 - self.maturity)
        known = self.forecast.counts.get(self.instance[index], 0) >= KNOWN
        return min(multiple * self.runtime(self.favourite, index), math.inf if known else leash)

    def pick_task(self) -> int:
        return self._rng.choices(range(len(self._odds)), cum_weights=self._odds)[0]

    def predict(self, config: Config) -> float:
        if config.id not in self._predictions:
            self._predictions[config.id] = float(self.forecast.predict(self.levels(config)))
        return self._predictions[config.id]

    def runtime(self, config: Config, index: int) -> float:
        """Infinite while nothing is known of the task's instance."""
        intercept = self.forecast.intercepts.get(self.instance[index], math.inf)
        return math.inf if self._table.objective.quality else math.exp(min(intercept + self.predict(config), 50))

    def duration(self, index: int) -> float:
        """How long a good configuration holds a slot on the task."""
        if self._table.objective.quality:
            return 1.0
        throttle = max(0, self._search.slots - FEW_SLOTS) * DRIVER_TIME
        level = self.forecast.intercept(self.instance[index]) + self.predict(self.favourite)
        return min(math.exp(min(level, 50)), self._table.cutoff) + self._search.overhead + throttle + RESOLUTION

    def precision(self, index: int) -> float:
        """What a run on the task is worth, in runs on a usual one."""
        noise = self.forecast.noise
        return noise.of(self.instance[index]).precision / noise.usual.precision

    def _novelty(self, index: int) -> float:
        """What one more run on the task would add to the model."""
        return self.precision(index) / self.forecast.noise.of(self.instance[index]).saturation ** 2

    def residual(self, config: Config, index: int, cost: float) -> float:
        forecast, instance = self.forecast, self.instance[index]
        return min(forecast.scale(instance, cost) - forecast.intercept(instance) - self.predict(config), model.WORST)

    def vary(self, config: Config) -> Config:
        """For a proposal that has nothing new to show."""
        space, rng = self._search.space, self._rng
        return (
            proposals.refine(space, config, rng) if self._ranges and rng.random() < 0.5 else space.walk(config, 1, rng)
        )

    def propose(self) -> Config:
        search, rng = self._search, self._rng
        centre = search.state.incumbent if rng.random() < INCUMBENT_SHARE else self.favourite
        if rng.random() < RANDOM_SHARE:
            return search.space.walk(centre, rng.randint(1, search.scenario.perturbation_strength or 1), rng)
        if rng.random() < PERTURBED_SHARE * self.maturity:
            return proposals.perturb(search.space, centre, rng)
        if self._ranges and rng.random() < REFINED_SHARE:
            return proposals.refine(search.space, search.state.incumbent, rng)
        if not self._proposals:
            count = min(max(16, round(REFIT_GROWTH * self.forecast.rows / 2), search.slots // 2), 256)
            self._proposals = proposals.draw(self.forecast, centre, count, rng)
        return self._proposals.pop()
