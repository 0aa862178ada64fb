"""Stops an anytime solver's run once it has fallen hopelessly behind the good runs on its instance."""

import math
from bisect import insort
from collections import Counter

from ...history.objective import Objective
from ...records import STOPPED, Run
from ...target import curve
from ...target.curve import Curve, Point
from . import constants


class Pacemaker:
    """Keeps the curves of the best runs on each instance. Qualities here are signed, so that less is better."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._best: dict[tuple[str, float], list[tuple[float, list[Point]]]] = {}  # by instance and cutoff
        self._runs: Counter[tuple[str, float]] = Counter()

    def add(self, run: Run, measure: float) -> None:
        if (points := curve.from_numbers(run.numbers)) and not math.isnan(measure):
            best = self._best.setdefault((run.instance, run.cutoff), [])
            insort(best, (measure, curve.signed(points, self._objective.sign)))
            del best[constants.PACEMAKERS :]
            self._runs[run.instance, run.cutoff] += 1

    def pace(self, instance: str, cutoff: float) -> Curve:
        """The quality that is due at each checkpoint: what the slowest of the good runs had reached much earlier."""
        good = self._best.get((instance, cutoff), [])[: (self._runs[instance, cutoff] + 1) // 2]
        if len(good) < min(2, constants.PACEMAKERS):
            return ()
        times = (share * cutoff for share in constants.CHECKPOINTS)
        due = ((time, max(curve.reached(own, time / constants.PACE_SLACK) for _, own in good)) for time in times)
        return [(time, quality) for time, quality in due if quality < math.inf]

    def completed(self, run: Run) -> Run:
        """What a run that was stopped might have come to: from then on it improves as much as the best run did."""
        sign, points = self._objective.sign, list(curve.from_numbers(run.numbers))
        if points and (best := self._best.get((run.instance, run.cutoff))):
            lag = sign * points[-1][1] - curve.reached(best[0][1], run.runtime)
            points += [(time, sign * (value + lag)) for time, value in best[0][1] if time > run.runtime and lag >= 0]
        quality = points[-1][1] if points else math.nan
        return run._replace(outcome=STOPPED, runtime=run.cutoff, quality=quality, numbers=curve.to_numbers(points))
