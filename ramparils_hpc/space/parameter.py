"""One parameter and its domain."""

import math
from dataclasses import dataclass, field
from functools import cached_property


def number(text: str) -> float:
    """The finite number that `text` spells, else NaN."""
    try:
        value = float(text)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


@dataclass(frozen=True)
class Parameter:
    name: str
    values: tuple[str, ...]
    default: str
    place: str = field(default="", compare=False)

    @cached_property
    def _members(self) -> frozenset[str]:
        return frozenset(self.values)

    def spelling(self, text: str) -> str | None:
        """The value of the domain that `text` stands for, if any."""
        return text if text in self._members else None

    def describe(self) -> str:
        return "{" + ", ".join(self.values) + "}"
