"""One parameter and its domain."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property

from ..units import plain

FINE_GRID, MAX_LEVELS = 25, 200


def number(text: str) -> float:
    """The finite number that `text` spells, else NaN."""
    try:
        value = float(text)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def exact(text: str) -> float:
    """The whole number that `text` spells, else NaN. Solvers take limits that a float would round."""
    if re.fullmatch(r"[-+]?\d{1,40}", text):
        return int(text)
    return number(text) if number(text).is_integer() else math.nan


@dataclass(frozen=True)
class Span:
    """A range of numbers. Each has one spelling, so that equal configurations hash alike."""

    low: float
    high: float
    integer: bool
    log: bool

    def spell(self, value: float) -> str:
        return str(round(value)) if self.integer else plain(value + 0.0)

    def read(self, text: str) -> str | None:
        value = exact(text) if self.integer else number(text)
        return self.spell(value) if self.low <= value <= self.high else None

    def __str__(self) -> str:
        kind = "integer" if self.integer else "real"
        return f"{kind} [{self.spell(self.low)}, {self.spell(self.high)}]{' log' * self.log}"

    def at(self, position: float, digits: int) -> str:
        """The value at a position from 0 to 1, with no more digits than it takes to tell it from its neighbours."""
        if not 0 < position < 1:
            return self.spell(self.low if position <= 0 else self.high)
        if self.log:
            value = self.low ** (1 - position) * self.high**position
            scale = min(value, self.high - self.low)
        else:
            value, scale = self.low * (1 - position) + self.high * position, self.high / 2 - self.low / 2
        rounded = round(value, digits - 1 - math.floor(math.log10(scale))) if scale else value
        return self.spell(min(max(rounded, self.low), self.high))

    def position(self, value: float) -> float:
        low, high, value = (math.log(x) if self.log else x / 2 for x in (self.low, self.high, value))
        return (value - low) / (high - low) if high > low else 0.0

    def grid(self, points: int, default: str) -> tuple[str, ...]:
        """Evenly spaced from end to end, with the default in place of the inner point nearest to it."""
        if self.integer and self.high - self.low < points:
            return tuple(map(str, range(round(self.low), round(self.high) + 1)))
        values = [self.at(step / (points - 1), len(str(points)) + 2) for step in range(points)]
        if default not in values:
            step = min(max(round(self.position(float(default)) * (points - 1)), 1), max(1, points - 2))
            values[step : min(step + 1, points - 1)] = [default]
        return tuple(sorted(set(values), key=exact if self.integer else float))


@dataclass(frozen=True)
class Parameter:
    """`values` is the domain, or for a range the grid on which the ILS moves."""

    name: str
    values: tuple[str, ...]
    default: str
    place: str = field(default="", compare=False)
    ordered: bool = False
    span: Span | None = None

    @cached_property
    def _members(self) -> frozenset[str]:
        return frozenset(self.values)

    def spelling(self, text: str) -> str | None:
        """The value of the domain that `text` stands for, if any."""
        return self.span.read(text) if self.span else text if text in self._members else None

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """The values that a model tells apart."""
        if self.span:
            return self.span.grid(FINE_GRID, self.default)
        step = -(-len(self.values) // MAX_LEVELS)
        return tuple(value for at, value in enumerate(self.values) if at % step == 0 or value == self.default)

    def nearest_level(self, value: str) -> int:
        if self.span:
            return min(range(len(self.levels)), key=lambda level: abs(float(self.levels[level]) - float(value)))
        return self.values.index(value) * len(self.levels) // len(self.values)

    def describe(self) -> str:
        return str(self.span or "ordinal " * self.ordered + "{" + ", ".join(self.values) + "}")
