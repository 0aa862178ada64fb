"""`overall_obj: relative`, `rank` and `area`: objectives under which a quality counts by the others on its instance."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from ..columns import Runs, Values, each, grouped, where
from ..records import CRASHED, Run
from ..scenario.schema import Scenario
from ..target import curve
from .objective import INVALID, Facts
from .quality import Quality
from .references import Gap, Percentile

STALE_GROWTH = 1.05  # the references are worked out again whenever the qualities have grown by this factor


class Relative(Quality):
    """A run costs its relative gap to the instance's best known quality, or else to the best that any run has found."""

    is_scale_free = True

    def __init__(self, scenario: Scenario, facts: Facts) -> None:
        super().__init__(scenario, facts)
        self._best_known = facts.best_known
        self._qualities: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._references: dict[str, Callable[[float], float]] = {}
        self._count = self._revised_at = 0

    def learn(self, runs: Runs) -> None:
        super().learn(runs)
        for instance, qualities in grouped(runs.instance, self.sign * runs.quality, self.succeeded(runs)):
            self._qualities[instance].extend(qualities)
            self._count += len(qualities)

    def revise(self, *, now: bool) -> bool:
        if self._count <= self._revised_at * (1 if now else STALE_GROWTH):
            return False
        self._references, self._revised_at = {}, self._count
        return True

    def gap(self, instance: str) -> Gap:
        known = self._best_known.get(instance)
        return Gap.among(self._qualities.get(instance, ()), None if known is None else self.sign * known)

    def _reference(self, instance: str) -> Callable[[float], float]:
        return self.gap(instance)

    def _scaled(self, instance: str, quality: float) -> float:
        if math.isnan(quality):
            return INVALID
        if instance not in self._references:
            self._references[instance] = self._reference(instance)
        return self._references[instance](quality)

    def _value(self, runs: Runs, cutoff: float) -> Values:
        return each(self._scaled, runs.instance, super()._value(runs, cutoff))

    def shown(self, score: Values, n: int = 0) -> Values:
        return score


class Rank(Relative):
    """A run costs the share of the other runs on its instance that are better."""

    def _reference(self, instance: str) -> Callable[[float], float]:
        return Percentile(self._qualities.get(instance, ()))


class Area(Relative):
    """A run costs its mean relative gap over the time up to the cutoff, which is also known as the primal integral.

    The gap is 1 until the first solution, and never more.
    """

    needs_curves = True

    def __init__(self, scenario: Scenario, facts: Facts) -> None:
        super().__init__(scenario, facts)
        self._first_gaps: dict[str, Gap] = {}

    def _value(self, runs: Runs, cutoff: float) -> Values:
        def area(instance: str, numbers: object, runtime: float, quality: float) -> float:
            return area_of(self._curve(numbers, runtime, quality), lambda q: self._scaled(instance, q), cutoff)

        qualities = where(self.succeeded(runs), runs.quality, math.nan)
        return where(runs.outcome == CRASHED, INVALID, each(area, runs.instance, runs.numbers, runs.runtime, qualities))

    def measure(self, run: Run) -> float:
        if run.outcome == CRASHED or not self.succeeded(run):
            return INVALID
        if run.instance not in self._first_gaps:
            self._first_gaps[run.instance] = self.gap(run.instance)
        return area_of(self._curve(run.numbers, run.runtime, run.quality), self._first_gaps[run.instance], run.cutoff)

    def _curve(self, numbers: object, runtime: float, quality: float) -> curve.Curve:
        """A run that has printed nothing on its way has only its final quality."""
        return curve.signed(curve.from_numbers(numbers) or [(runtime, quality)] * (not math.isnan(quality)), self.sign)


def area_of(points: Sequence[curve.Point], gap: Callable[[float], float], cutoff: float) -> float:
    """The mean gap up to the cutoff, of a curve of signed qualities."""
    steps = [(0.0, 1.0), *((time, min(1.0, gap(quality))) for time, quality in points if time < cutoff), (cutoff, 0.0)]
    return sum((end - begin) * height for (begin, height), (end, _) in pairwise(steps)) / cutoff
