"""Chooses what to try next: which configuration, on which instance, and for how long. It keeps the surrogate fitted."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from itertools import accumulate
from operator import mul
from random import Random

from ...choices import SURROGATES, implementation
from ...history.objective import INVALID
from ...records import BEHIND, CAPPED, Run
from ...space.model import Config
from ...surrogate.base import RESOLUTION, Advice, Features, Lead, Observation, Surrogate
from ..search import Search
from ..state import State
from . import constants, proposals
from .pace import Pacemaker
from .profile import Profile


class Selector:
    """Proposes challengers from the surrogate, and keeps that fitted.

    Its methods name an instance-seed pair by its `index` in the order.
    """

    def __init__(self, search: Search[State], rng: Random, unseen: deque[tuple[Run, Config]]) -> None:
        """New results are taken out of `unseen`."""
        self._search, self._results, self._setting, self.rng = search, search.results, search.setting, rng
        self._unseen, self._memory, self._totals = unseen, unseen.maxlen or 0, search.setting.history.totals
        kind = implementation(SURROGATES[constants.SURROGATE])
        self.surrogate: Surrogate = kind.untrained(
            search.space, search.start, self._results.objective, search.phase.cutoff
        )
        self.predicted_best = search.state.incumbent
        self.pool = 1  # proposals are tried on the first so many pairs
        self._names = list(dict.fromkeys(pair.instance for pair in self._results.pairs))
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._cutoffs = {self._results.cutoff: 0}
        self._cutoff, self._offset = self._results.cutoff, 0
        self._typical = math.inf  # the duration of a proposal's run
        self._has_ranges = any(parameter.span for parameter in search.space.parameters.values())
        self._observations: dict[tuple[str, int, int], Observation] = {}
        self._new = self._forgotten = 0
        self._fitting: Future[tuple[Surrogate, Config, Advice | None]] | None = None
        self._proposals: list[Config] = []
        self._features: dict[str, Features] = {}
        self._predictions: dict[str, float] = {}
        self._odds: list[float] = []
        self._moves = proposals.Moves(search.space, rng)
        self._leads: dict[str, Lead] = {}  # from the latest fit of the trees
        self._untried_leads: list[Config] = []
        self._vetoes: set[tuple[str, str]] = set()
        self.pacemaker = Pacemaker(self._results.objective)
        self.behind: dict[str, set[int]] = {}  # by configuration, the pairs on which it has missed the pace
        self._trees_at = 0  # the number of runs at that fit
        self.update_pool()

    def _instance(self, index: int) -> int:
        """The surrogate's number for the pair's instance, under the current cutoff."""
        return self._numbers[self._results.pairs[index].instance] + self._offset

    def _offset_for(self, cutoff: float) -> int:
        """Qualities under different cutoffs do not compare, so the surrogate takes them for different instances."""
        if not self._results.objective.quality:
            return 0
        return len(self._numbers) * self._cutoffs.setdefault(cutoff, len(self._cutoffs))

    def _encode(self, config: Config) -> Features:
        if config.id not in self._features:
            self._features[config.id] = self.surrogate.encode(config)
        return self._features[config.id]

    def reconsider(self) -> None:
        """Revises the observations when the race restarts.

        An old cutoff's timeouts become bounds, and liars failures.
        """
        old, self._cutoff = self._cutoff, self._results.cutoff
        self._offset = self._offset_for(self._cutoff)
        for key, seen in self._observations.items():
            if self._search.refuted(seen.config_id):
                self._observations[key] = seen._replace(cost=INVALID, capped=False)
            elif seen.cost >= old != self._cutoff and not self._results.objective.quality:
                self._observations[key] = seen._replace(cost=old, capped=True)
        self.predicted_best = self._search.state.incumbent
        self._new += len(self._observations)
        self.update_pool()

    def update(self, running: Callable[[], Iterable[Config]], profile: Profile) -> bool:
        """Takes in new results, and starts a fit if one is due. Returns whether a newly fitted surrogate is in use."""
        if not self.surrogate.rows:
            self.update_pool()  # workers are still arriving
        while self._unseen:
            self._take(*self._unseen.popleft())
        if len(self._observations) > self._memory * 1.25:
            self._forgotten = min(self._forgotten + len(self._observations) - self._memory, 2 * self._memory)
            self._observations = dict(list(self._observations.items())[-self._memory :])
        # Fits go on getting rarer for a while after the memory is full, since the model has settled by then.
        due = max(constants.FEWEST_ROWS, constants.REFIT_GROWTH * (self.surrogate.rows + self._forgotten))
        if self._fitting is None and self._new >= due:
            self._start_fit(running(), profile)
        if self._fitting is None or not self._fitting.done():
            return False
        (self.surrogate, best, advice), self._fitting = self._fitting.result(), None
        if advice:
            self._leads, self._vetoes = {lead.config.id: lead for lead in advice.leads}, advice.vetoes
            self._untried_leads = [lead.config for lead in reversed(advice.leads)]
        self.predicted_best = self._without_vetoed(best)
        self._proposals, self._predictions = [], {}
        self._features = {config.id: self._encode(config) for config in running()}
        self.update_pool()
        return True

    def _take(self, run: Run, config: Config) -> None:
        objective = self._results.objective
        if (index := self._results.index.get((run.instance, run.seed))) is None:
            return
        if not objective.quality:
            cost = objective.cost(run, self._cutoff)
        elif run.outcome != CAPPED:
            self.pacemaker.add(run, cost := objective.measure(run))
            if index in self.behind.get(config.id, ()):  # the estimate gives way to the result
                self._observations.pop((config.id, self._instance(index), run.seed), None)
        elif run.status == BEHIND:
            self.behind.setdefault(config.id, set()).add(index)
            cost = objective.measure(self.pacemaker.completed(run))
        else:
            return
        if cost is not None and self._search.refuted(config.id):
            cost = INVALID
        instance = self._numbers[run.instance] + self._offset_for(run.cutoff)
        bound = run.runtime if run.outcome == CAPPED else run.cutoff  # a failure under a shorter cutoff is a bound too
        self._new += self._add(
            self._observations, config, instance, run.seed, bound if cost is None else cost, cost is None
        )

    def _add(
        self,
        observations: dict[tuple[str, int, int], Observation],
        config: Config,
        instance: int,
        seed: int,
        cost: float,
        capped: bool,
    ) -> bool:
        """Keeps a run as an observation for the surrogate. Returns whether it says anything new."""
        known = observations.get((config.id, instance, seed))
        if (capped and not cost > 0) or (known and (not known.capped or (capped and cost <= known.cost))):
            return False
        observations[config.id, instance, seed] = Observation(config.id, self._encode(config), instance, cost, capped)
        return True

    def _start_fit(self, running: Iterable[Config], profile: Profile) -> None:
        observations, self._new = dict(self._observations), 0
        for config in running:  # without the runs in progress, the model would hear of the fast ones only
            for index, bound in self._results[config.id].bounds.items():
                self._add(observations, config, self._instance(index), self._results.pairs[index].seed, bound, True)
        last, centre, rng = self.surrogate, self.predicted_best, Random(self.rng.random())
        objective, cutoff, features = self._results.objective, self._cutoff, self._encode(centre)
        emphasis = 0.0 if objective.quality or objective.median else constants.EMPHASIS * self.maturity**2
        incumbent, costs = self._search.state.incumbent, self._costs_for_trees(profile)

        def fit() -> tuple[Surrogate, Config, Advice | None]:
            rows = list(observations.values())
            surrogate = last.fit(rows, cutoff, features, emphasis)
            best = surrogate.best(centre, rng)
            return surrogate, best, surrogate.advise(rows, self._describe, incumbent, costs, rng) if costs else None

        self._fitting = self._setting.background(fit)

    def _costs_for_trees(self, profile: Profile) -> dict[int, float]:
        """What each instance counts for in the incumbent's score, if the trees are due to be fitted."""
        totals = self._totals
        is_due = totals.finished >= max(constants.TREES_FROM, constants.TREES_GROWTH * self._trees_at)
        if not is_due or totals.reported_time < constants.TREES_AFTER * self._setting.slots or not profile.values:
            return {}
        self._trees_at = totals.finished
        return {self._instance(index): cost if profile.is_summed else 1.0 for index, cost in profile.values.items()}

    def _describe(self, instance: int) -> Sequence[float]:
        return self._setting.features.get(self._names[instance % len(self._names)], ())

    @property
    def maturity(self) -> float:
        """How well the runs so far cover the surrogate's unknowns, from 0 toward 1."""
        return self._totals.finished / (self._totals.finished + constants.MATURE * (self.surrogate.complexity + 10))

    def update_pool(self) -> None:
        """Lets the pool grow, and works out each pair's chance of being picked. At first, quick ones are preferred."""
        for_runs = (constants.POOL_GROWTH + self.maturity**2) * math.sqrt(self._totals.finished)
        wanted = round(max(for_runs, min(constants.POOL_PER_SLOT * self._setting.slots, constants.POOL_FOR_SLOTS)))
        self.pool = min(
            max(self.pool, constants.SMALLEST_POOL, wanted, self._search.state.fidelity),
            self._search.phase.n,
        )
        thrift = constants.THRIFT * (1 - self.maturity)
        durations = [self.duration(index) for index in range(self.pool)]
        odds = [time**-thrift * self.surrogate.novelty(self._instance(index)) for index, time in enumerate(durations)]
        self._odds = list(accumulate(odds))
        if self.surrogate.rows:
            self._typical = sum(map(mul, odds, durations, strict=True)) / self._odds[-1]

    def pick_pair(self) -> int:
        return self.rng.choices(range(len(self._odds)), cum_weights=self._odds)[0]

    def first_cap(self, index: int) -> float:
        """When to stop a proposal's first run: at a multiple of the best runtime, or sooner on a new instance."""
        is_known = (self.surrogate.finished_runs(self._instance(index)) or 0) >= constants.KNOWN
        while_unknown = math.inf if is_known else constants.UNKNOWN_CAP * self._typical / (1 - self.maturity)
        return min(constants.FIRST_CAP * self.best_runtime(index), while_unknown)

    def predict(self, config: Config) -> float:
        if config.id not in self._predictions:
            self._predictions[config.id] = self.surrogate.predict(self._encode(config))
        return self._predictions[config.id]

    def estimate(self, config: Config) -> float:
        """The surrogate's prediction, corrected by the trees and by how the configuration's own runs have differed.

        estimate = prediction + sum(w * residual) / (sum(w) + 1 / MISFIT^2), where w is the precision of each run.
        """
        record, surrogate, margin = self._results[config.id], self.surrogate, constants.CAPPED_MARGIN
        lead = self._leads.get(config.id) if config != self._search.state.incumbent else None
        predicted = self.predict(config) + (lead.correction if lead else 0.0)
        weights, surprise = constants.MISFIT**-2, 0.0
        for index, cost in self._own_runs(config):
            instance = self._instance(index)
            residual = surrogate.residual(predicted, instance, cost)
            if index not in record.bounds or residual > margin:
                weights += (weight := surrogate.precision(instance))
                surprise += weight * (residual + margin * (index in record.bounds))
        return predicted + surprise / weights

    def _own_runs(self, config: Config) -> Iterable[tuple[int, float]]:
        """The positions and costs of the configuration's runs. Qualities are as the surrogate has seen them."""
        record, pairs = self._results[config.id], self._results.pairs
        if not self._results.objective.quality:
            return (*enumerate(record.costs[:256]), *record.ahead.items(), *record.bounds.items())
        indices = sorted({*range(min(len(record.costs), 256)), *record.ahead, *self.behind.get(config.id, ())})
        seen = (self._observations.get((config.id, self._instance(index), pairs[index].seed)) for index in indices)
        return [(index, run.cost) for index, run in zip(indices, seen, strict=True) if run]

    def _expected_time(self, instance: int) -> float:
        return math.exp(min(self.surrogate.level(instance) + self.predict(self.predicted_best), 50))

    def best_runtime(self, index: int) -> float:
        """What the predicted best configuration should take on the pair. Infinite while nothing is known of that."""
        instance = self._instance(index)
        if self._results.objective.quality:
            return math.inf
        return math.exp(50) if self.surrogate.finished_runs(instance) is None else self._expected_time(instance)

    def duration(self, index: int) -> float:
        """How long a good configuration holds a slot on the pair. Under a quality, all pairs count alike."""
        if self._results.objective.quality:
            return 1.0
        waiting = max(0, self._setting.slots - constants.FEW_SLOTS) * constants.DRIVER_TIME
        solving = min(self._expected_time(self._instance(index)), self._cutoff)
        return solving + self._search.start_up + waiting + RESOLUTION

    def propose(self) -> Config:
        """A new challenger: mostly a sample of the surrogate, and sometimes a change that ignores it."""
        search, rng = self._search, self.rng
        if self._untried_leads:
            return self._untried_leads.pop()
        centre = search.state.incumbent if rng.random() < constants.INCUMBENT_SHARE else self.predicted_best
        if rng.random() < constants.NEIGHBOUR_SHARE:
            return self._moves.neighbour(search.state.incumbent)[0]
        if rng.random() < constants.PERTURBED_SHARE * self.maturity:
            return proposals.perturb(search.space, centre, rng)
        if self._has_ranges and rng.random() < constants.REFINED_SHARE:
            return proposals.refine(search.space, search.state.incumbent, rng)
        if not self._proposals:
            until_refit = round(constants.REFIT_GROWTH * self.surrogate.rows / 2)
            self._proposals = self.surrogate.sample(
                centre, min(max(16, until_refit, self._setting.slots // 2), 256), rng
            )
        return self._without_vetoed(self._proposals.pop())

    def _without_vetoed(self, config: Config) -> Config:
        """The configuration, with the incumbent's values in place of those that the trees have vetoed."""
        space, values = self._search.space, self._search.state.incumbent.values
        undone = {name: values[name] for name, value in self._vetoes if config.active.get(name) == value}
        mended = space.change(config, undone) if undone else config
        return config if undone and space.forbids(mended) else mended

    def vary(self, config: Config) -> Config:
        """A small change to a proposal that has been tried already."""
        space, rng = self._search.space, self.rng
        if self._has_ranges and rng.random() < 0.5:
            return proposals.refine(space, config, rng)
        return space.walk(config, 1, rng)
