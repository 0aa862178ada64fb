"""An anytime solver's curve: each better quality that it has printed, with the runtime at which it did."""

import json
import math
from collections.abc import Sequence

Point = tuple[float, float]  # seconds, and a quality
Curve = Sequence[Point]
# Of points that are closer together than this factor and these seconds, only the first and the last are kept.
CLOSE_FACTOR, CLOSE_SECONDS = 1.15, 0.005


def extend(curve: list[Point], seconds: float, quality: float) -> None:
    if len(curve) > 1 and seconds < CLOSE_FACTOR * curve[-2][0] + CLOSE_SECONDS:
        curve.pop()
    curve.append((seconds, quality))


def reached(curve: Curve, seconds: float) -> float:
    """The least value by that time. Infinite before the first point."""
    return min((value for time, value in curve if time <= seconds), default=math.inf)


def signed(curve: Curve, sign: int) -> list[Point]:
    return [(time, sign * quality) for time, quality in curve]


def to_numbers(curve: Curve) -> str:
    """The curve as it stands in the column `numbers` of runs.csv."""
    points = [(round(time, 4), quality) for time, quality in curve]
    return json.dumps({"curve": points}, separators=(",", ":")) if points else ""


def from_numbers(numbers: object) -> Curve:
    """In a DataFrame, an empty cell is NaN."""
    return json.loads(numbers).get("curve", ()) if numbers and isinstance(numbers, str) else ()
