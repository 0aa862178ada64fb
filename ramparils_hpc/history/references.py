"""Puts the qualities of all instances on one scale. A quality here is signed, so that less is better."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

NEAR_ZERO = 10  # the best quality is no usable unit if the typical one is this many times its size away from it


@dataclass(frozen=True)
class Gap:
    """gap(q) = (q - best) / unit. The unit is |best|, or near zero the typical quality's distance from the best."""

    best: float
    unit: float

    @classmethod
    def among(cls, qualities: Sequence[float], best_known: float | None) -> Gap:
        best = min(qualities, default=0.0) if best_known is None else best_known
        distances = [abs(quality - best) for quality in qualities] or [0.0]
        typical = median_high(distances)
        return cls(best, abs(best) if NEAR_ZERO * abs(best) > typical else typical or max(distances) or 1.0)

    def __call__(self, quality: float) -> float:
        return (quality - self.best) / self.unit


class Percentile:
    """The share of an instance's other qualities that are better, where a tie counts half.

    A quality that is not among them yet falls between its neighbours, or just outside the two ends. So a better
    quality always has the lower value, and the list needs sorting only now and then.
    """

    def __init__(self, qualities: Sequence[float]) -> None:
        self._sorted = sorted(qualities) or [0.0]

    def __call__(self, quality: float) -> float:
        known = self._sorted
        below, up_to, others = bisect_left(known, quality), bisect_right(known, quality), len(known) - 1
        if below < up_to:
            return (below + up_to - 1) / 2 / others if others else 0.5
        if 0 < below <= others:
            low, high = known[below - 1], known[below]
            return self(low) + (self(high) - self(low)) * (quality - low) / (high - low)
        end = known[-1 if below else 0]
        beyond = quality - end
        return self(end) + (1 + abs(beyond) / (abs(beyond) + (abs(end) or 1))) / (4 * len(known)) * (1 if below else -1)
