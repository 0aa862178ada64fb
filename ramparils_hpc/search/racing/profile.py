"""Where the incumbent's cost lies, and how much of it a challenger is likely to save."""

import math
from collections import Counter
from random import Random
from statistics import fmean

from ...history.comparison import Comparison
from ...history.matched import Costs, Matched, costs_of, heaviness_of, pareto_cost, side_by_side
from . import constants


class Tallies:
    """How often challengers have been tried on each pair in a probe or a race, and how often they have solved it."""

    def __init__(self) -> None:
        self._tried: Counter[int] = Counter()
        self._solved: Counter[int] = Counter()

    def add(self, index: int, *, solved: bool) -> None:
        self._tried[index] += 1
        self._solved[index] += solved

    def chance(self, index: int, *, is_hard: bool) -> float:
        """The chance that a challenger solves the pair within its cap."""
        prior = constants.HARD_CHANCE if is_hard else constants.EASY_CHANCE
        return (self._solved[index] + prior) / (self._tried[index] + 1)


class Profile:
    """The incumbent's runs on the first `n` pairs. A run is over when it has finished, or has lasted for the `horizon`.

    Pairs are named by their positions. Under a mean of runtimes, a pair is *hard* if the incumbent takes several times
    its median there, or fails. `skew` goes from 0 toward 1 as its cost comes to lie in a few pairs.
    """

    def __init__(self, results: Comparison, incumbent_id: str, n: int, horizon: float, tallies: Tallies) -> None:
        self._results, self.n, self.horizon, self._tallies = results, n, horizon, tallies
        cutoff, objective = results.cutoff, results.objective
        begun = {index: cost for index, cost in costs_of(results, incumbent_id).items() if index < n}
        self.costs = {index: cost for index, cost in begun.items() if (cost.bound or horizon) >= horizon}
        self.missing = [index for index in range(n) if index not in self.costs]
        self.reach = 0.0  # the cap of the latest probe; challengers get as long on the pairs that the incumbent fails
        self.is_summed = not (objective.quality or objective.median)
        self._heaviness, self._worst = heaviness_of(results, self.costs), cutoff * objective.penalty
        self._times = sorted(cost.bound or (cost.value if cost.value < cutoff else cutoff) for cost in begun.values())
        self.values = {i: self._worst if math.isnan(cost.value) else cost.value for i, cost in self.costs.items()}
        self._total = sum(self.values.values()) if self.is_summed else 0.0
        slow = min(constants.HARD * self.time_of(0.5), horizon) or math.inf
        self.hard = {index: value for index, value in self.values.items() if value >= slow and self._total}
        self._hard_total = sum(self.hard.values())
        chances = [(value, tallies.chance(index, is_hard=True)) for index, value in self.hard.items()]
        self._usual_gain = sum(value * chance for value, chance in chances)  # of any challenger, on the hard pairs
        self._noise = math.sqrt(2 * sum(value**2 * chance for value, chance in chances))  # of a challenger's total gain
        self.skew = self._skew() if self._total else 0.0
        self._order: list[int] = []

    def _skew(self) -> float:
        """The share of the cost in the costliest fifth of the pairs, to a power. Few pairs show little of it."""
        count = len(self.values)
        share = sum(sorted(self.values.values())[-math.ceil(count / 5) :]) / self._total
        return float(share**constants.SKEW_POWER * count / (count + constants.SKEW_PAIRS))

    def time_of(self, share: float) -> float:
        """The time within which that share of the runs have ended. One in progress counts with its time so far."""
        return self._times[int(share * (len(self._times) - 1))] if self._times else math.inf

    def price(self, cap: float) -> float:
        """The mean time of a run under this cap, if no stopped run would finish within it."""
        return fmean([cost.value if cost.bound is None and cost.value < cap else cap for cost in self.costs.values()])

    @property
    def solving_time(self) -> float:
        """The mean time of the runs that were solved within the horizon. Infinite if there is none."""
        return fmean([c.value for c in self.costs.values() if c.bound is None and c.value < self.horizon] or [math.inf])

    def probe_cap(self) -> float:
        """How long a configuration that makes a hard pair an ordinary one may take on it."""
        cap = min(constants.PROBE_CAP * self.solving_time, 2 * self.horizon)
        return min(max(cap, constants.LEAST_CAP), self._results.cutoff)

    def pick_hard(self, cap: float, rng: Random) -> int:
        """A hard pair for a probe. One that all challengers solve, or none, says less and is picked less."""
        chances = (self._tallies.chance(index, is_hard=True) for index in self.hard)
        odds = [cost * p * (1 - p) / min(cap, cost) for cost, p in zip(self.hard.values(), chances, strict=True)]
        return rng.choices(list(self.hard), odds)[0]

    def cap(self, index: int) -> float:
        """When a challenger's run is stopped: at the horizon, unless the incumbent itself needs nearly as long."""
        cost = self.costs.get(index)
        is_solved = cost is not None and cost.bound is None and cost.value < self._results.cutoff
        return max(self.horizon, constants.BEHIND * self.values[index] if is_solved else self.reach)

    def untried(self, config_id: str, rng: Random) -> list[int]:
        """The pairs on which the challenger still has to run. Those with the most at stake tend to come first."""
        if not self._order:
            self._order = sorted(range(self.n), key=lambda index: rng.expovariate(1) / self._stake(index))
        record = self._results[config_id]
        return [i for i in self._order if record.cost(i) is None and record.bounds.get(i, 0) < self.cap(i)]

    def _stake(self, index: int) -> float:
        """What a challenger can be expected to gain on a hard pair, or to lose on another."""
        if not self._total or index not in self.costs:
            return 1.0
        chance, cutoff = self._tallies.chance(index, is_hard=index in self.hard), self._results.cutoff
        if index in self.hard:
            return self.hard[index] * chance
        failure = pareto_cost(min(self.cap(index), cutoff), cutoff, self._results.objective.penalty)
        return self.values[index] + failure * (1 - chance)

    def _tried(self, config_id: str) -> Costs:
        return {
            index: cost
            for index, cost in costs_of(self._results, config_id, self._heaviness).items()
            if index in self.costs and (cost.bound is None or cost.bound >= self.cap(index) or index in self.hard)
        }

    def match(self, config_id: str) -> Matched:
        tried = self._tried(config_id)
        return Matched(tried, self.costs, tried, by_median=self._results.objective.median)

    def edge(self, config_id: str, advantage: float) -> float:
        """The share of the incumbent's cost that the challenger is expected to save.

        `advantage` is by how much the surrogate thinks it better. Unless costs are summed, that is all there is to go
        by. Otherwise it stands in for the easy pairs that the challenger has not met, while the hard ones are judged by
        those that it has, the more so the more skewed the cost. Any challenger gains on the hard pairs, since they were
        picked as the incumbent's worst, and loses as much on the others.
        """
        if not self._total:
            return advantage
        speed_up = math.exp(max(-50, min(advantage, 50)))
        gains = {}
        for index, cost in self._tried(config_id).items():
            ours, theirs = side_by_side(cost, self.costs[index])
            gains[index] = -self._worst if math.isnan(ours + theirs) else theirs - ours
        hard, easy = gains.keys() & self.hard.keys(), gains.keys() - self.hard.keys()
        easy_left = self._total - self._hard_total - sum(self.values[index] for index in easy)
        gain = sum(gains.values()) + (1 - 1 / speed_up) * easy_left
        if not self.hard:
            return gain / self._total
        met, prior = sum(self.hard[index] for index in hard), constants.HARD_PRIOR * self._hard_total / len(self.hard)
        prior_rate = min(1, speed_up ** (1 - self.skew) * self._usual_gain / self._hard_total)
        gain += (self._hard_total - met) * (sum(gains[index] for index in hard) + prior * prior_rate) / (met + prior)
        gain -= self._usual_gain * (1 - len(easy) / max(1, len(self.costs) - len(self.hard)))
        return gain / self._total

    def has_solved_hard(self, config_id: str) -> bool:
        """Whether it has solved a pair that the incumbent fails."""
        record, cutoff = self._results[config_id], self._results.cutoff
        solved = (index for index, cost in (*enumerate(record.costs), *record.ahead.items()) if cost < cutoff)
        return any(index in self.hard and self.hard[index] > self.horizon for index in solved)

    def margin(self, config_id: str) -> float:
        """The edge that the challenger needs. It is waived as far as the hard pairs to come could make up for it."""
        record = self._results[config_id]
        met = sum(value for i, value in self.hard.items() if i in record.bounds or record.cost(i) is not None)
        if not met:
            return 0.0
        settled = 1 - math.sqrt(max(0.0, 1 - met / self._hard_total))
        return constants.MARGIN * self.skew * self._noise * settled / self._total
