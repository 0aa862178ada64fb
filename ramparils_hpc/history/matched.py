"""Compares two configurations pair by pair, even where some of their runs were stopped before the cutoff."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean, median, pstdev
from typing import NamedTuple

from .comparison import BETTER, Comparison, ranking

# A stopped run's estimate rests on the configuration's longer runs, and on so many imagined ones with a Pareto tail.
PRIOR_RUNS = 3
# How much an instance's difficulty for other configurations can raise or lower that tail. On three real solvers, a
# stopped run cost three to five times as much on an instance that stopped nearly all configurations as on others.
MOST_FACTOR = 4.0
LONGER = 1.2  # runs that were stopped at the same cap differ a little, so a longer run must be longer by this factor
# In `Matched.confidence`, the typical instance can take at most so many standard errors off what the costs show.
MOST_DISCOUNT = 0.6
# A tolerance adds at most so many, times the root of the number of pairs. Otherwise a few runs that tie, as timeouts
# do, would seem to leave no doubt at all.
MOST_EASED = 0.125


class Cost(NamedTuple):
    value: float  # an estimate if the run was stopped
    bound: float | None = None  # the time at which it was stopped, or that it has reached so far


Costs = Mapping[int, Cost]  # by position in the order of the pairs


def pareto_cost(bound: float, cutoff: float, penalty: int) -> float:
    """The expected cost of a run that has lasted `bound`, if half of the runs that reach any time reach twice that.

    That is a Pareto tail of index 1, under which the expectation is bound * (penalty + ln(cutoff / bound)).
    """
    return bound * (penalty + math.log(cutoff / bound))


def _prior_cost(results: Comparison, index: int, bound: float) -> float:
    """The Pareto cost, raised on an instance that stops most configurations, and lowered on one that is easy."""
    effort = results.history.time_per_solution(results.pairs[index].instance, bound)
    factor = min(max(effort / bound, 1 / MOST_FACTOR), MOST_FACTOR)
    return bound + factor * (pareto_cost(bound, results.cutoff, results.objective.penalty) - bound)


def costs_of(results: Comparison, config_id: str, heaviness: float = 1.0) -> Costs:
    """The configuration's costs, with an estimate for each run that was stopped or is in progress.

    The estimate is the mean cost of its runs that lasted longer, as in the Kaplan-Meier estimator, drawn toward
    `heaviness` times the Pareto cost. A run that was stopped before the configuration's median runtime says too little
    for that, and counts with its time so far.
    """
    record, cutoff = results[config_id], results.cutoff
    costs = {index: Cost(cost) for index, cost in (*enumerate(record.costs), *record.ahead.items())}
    if not record.bounds:
        return costs
    times = [(min(cost.value, cutoff), index) for index, cost in costs.items() if not math.isnan(cost.value)]
    usual = median(time for time, _ in times) if times else 0.0
    times = sorted([*times, *((bound, index) for index, bound in record.bounds.items())])
    total, count, usual_bound = 0.0, 0, median(record.bounds.values())
    for index, bound in sorted(record.bounds.items(), key=lambda entry: -entry[1]):
        while times[-1][0] > LONGER * bound:
            total, count = total + costs[times.pop()[1]].value, count + 1
        prior = max(
            _prior_cost(results, index, bound), heaviness * _prior_cost(results, index, min(bound, usual_bound))
        )
        prior = min(prior, cutoff * results.objective.penalty)
        costs[index] = Cost((total + PRIOR_RUNS * prior) / (count + PRIOR_RUNS) if bound >= usual else bound, bound)
    return costs


def heaviness_of(results: Comparison, costs: Costs) -> float:
    """By what factor the estimates of the stopped runs typically exceed the Pareto cost. It is at least 1.

    A configuration whose long runs end in timeouts has a high one. Its rivals are taken to be no better in that, until
    their own long runs show it.
    """
    factors = [cost.value / _prior_cost(results, index, cost.bound) for index, cost in costs.items() if cost.bound]
    return max(1.0, median(factors)) if factors else 1.0


def side_by_side(a: Cost, b: Cost) -> tuple[float, float]:
    """The costs of two runs on one pair. They tie unless the runs themselves show which is the faster.

    Otherwise whichever was given the longer cap would gain, by finishing where the other has only an estimate.
    """
    if a.bound is not None and b.bound is not None:
        return (max(a.value, b.value),) * 2
    if a.bound is not None and a.bound <= b.value:
        return b.value, b.value
    if b.bound is not None and b.bound <= a.value:
        return a.value, a.value
    return a.value, b.value


class Matched:
    """The costs of a `rival` and of the `holder` that it is to replace, on the pairs at these positions."""

    def __init__(self, rival: Costs, holder: Costs, indices: Iterable[int], *, by_median: bool) -> None:
        runs = [(rival[index], holder[index]) for index in indices]
        pairs = [side_by_side(*both) for both in runs]
        self.count, self._by_median = len(pairs), by_median
        self.stopped = sum(cost.bound is not None for both in runs for cost in both)
        self._fewer_invalid = sum(math.isnan(theirs) - math.isnan(ours) for ours, theirs in pairs)
        self._valid = [(ours, theirs) for ours, theirs in pairs if not math.isnan(ours + theirs)]

    @property
    def scores(self) -> tuple[float, float]:
        """The rival's and the holder's, on the pairs where both costs are valid. NaN if there is none."""
        if not self._valid:
            return math.nan, math.nan
        aggregate = median if self._by_median else fmean
        return aggregate([ours for ours, _ in self._valid]), aggregate([theirs for _, theirs in self._valid])

    @property
    def is_better(self) -> bool:
        """Whether the rival has fewer invalid results, or as many and the better score."""
        if self._fewer_invalid or not self._valid:
            return self._fewer_invalid > 0
        return ranking(*self.scores) == BETTER

    @property
    def worst_loss(self) -> float:
        """The most by which the rival costs more on one pair."""
        return max((ours - theirs for ours, theirs in self._valid), default=0.0)

    def lead(self, slack: float = 0.0) -> float:
        """By how many standard errors the rival's score is below the holder's, once that is raised by the slack.

        It is a paired t-test. A median has no such test, so the relative differences stand in for the costs there.
        """
        if self._fewer_invalid:
            return math.copysign(math.inf, self._fewer_invalid)
        if self._by_median:
            return self._typical_lead()
        plain, eased = (_deviate([theirs + extra - ours for ours, theirs in self._valid]) for extra in (0.0, slack))
        return min(eased, plain + MOST_EASED * math.sqrt(self.count))

    def is_contradicted_by(self, part: Matched, errors: float) -> bool:
        """Whether the rival loses on a part of the pairs by more than that many standard errors.

        The spread is that of all pairs, since a small part may lack the rare instances on which the rival gains.
        """
        if part._fewer_invalid or self._by_median or not part._valid:
            return part.lead() < -errors
        ours, theirs = part.scores
        spread = pstdev([theirs - ours for ours, theirs in self._valid])
        return (ours - theirs) * math.sqrt(len(part._valid)) > errors * spread

    def _typical_lead(self) -> float:
        """The same test on each pair's relative difference, in which quick and slow instances count alike."""
        return _deviate([(theirs - ours) / (abs(theirs) + abs(ours) or 1) for ours, theirs in self._valid])

    def confidence(self, slack: float = 0.0) -> float:
        """The mean of `lead` and of the lead on the typical instance.

        Two or three timeouts can decide a mean, and may be luck. They are less likely to be if the rival is also faster
        elsewhere.
        """
        lead = self.lead(slack)
        return max((lead + self._typical_lead()) / 2, lead - MOST_DISCOUNT)


def _deviate(gains: list[float]) -> float:
    """The t statistic of the mean gain as a normal deviate: sqrt((v - 1/2) * ln(1 + t^2 / v)), with v = n - 1."""
    if len(gains) < 2 or not (mean := sum(gain / len(gains) for gain in gains)):
        return 0.0
    spread = max(math.hypot(*(gain - mean for gain in gains)), 1e-6 * abs(mean))
    return math.copysign(math.sqrt((len(gains) - 1.5) * math.log1p(len(gains) * (mean / spread) ** 2)), mean)


def score_so_far(results: Comparison, config_id: str) -> tuple[int, float]:
    """The length of the prefix on which the configuration has been run, and its score there, with any estimates."""
    costs, n = costs_of(results, config_id), results.begun(config_id)
    while n and costs[n - 1].bound is not None:  # these may have only just begun
        n -= 1
    return n, Matched(costs, costs, range(n), by_median=results.objective.median).scores[0]
