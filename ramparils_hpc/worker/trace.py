"""Follows the qualities that an anytime solver prints as it goes."""

import math
import os
import re
import tty
from collections.abc import Callable

from ..target import curve
from ..target.answer import NO_BOUND, to_number
from ..target.curve import Curve, Point


def open_terminal() -> tuple[int, int]:
    """Both ends of a pseudo-terminal. Into a pipe, most programs hold their output back until they exit."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    return ours, theirs


class Trace:
    def __init__(self, pattern: str, sign: int, pace: Curve) -> None:
        """`sign` is -1 if the quality is maximised. `pace` has the signed quality that is due by each time."""
        self._pattern, self._sign, self._pace = re.compile(pattern, re.MULTILINE), sign, list(pace)
        self._points: list[Point] = []
        self._best = math.inf

    def read(self, lines: bytes, clock: Callable[[], float]) -> None:
        numbers = (to_number(match[1]) for match in self._pattern.finditer(lines.decode(errors="replace")))
        best = min((self._sign * number for number in numbers if abs(number) < -NO_BOUND), default=math.inf)
        if best < self._best:
            self._best = best
            curve.extend(self._points, clock(), self._sign * best)

    @property
    def next_check(self) -> float:
        return self._pace[0][0] if self._pace else math.inf

    def is_behind(self, runtime: float) -> bool:
        """Whether the solver has missed the pace by now."""
        while self._pace and self._pace[0][0] <= runtime:
            if self._best > self._pace.pop(0)[1]:
                return True
        return False

    def points(self, runtime: float) -> list[Point]:
        """The curve of a run that has ended after `runtime`."""
        return [(min(time, runtime), quality) for time, quality in self._points]
