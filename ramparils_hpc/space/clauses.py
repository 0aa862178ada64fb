"""Conditions and classic forbidden clauses. A test of an inactive parameter is false."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..errors import InputError, suggest
from .model import Test
from .parameter import Parameter, number

NAME = r"[^\s{}\[\]|,=<>!&()]+"
OPERATORS: dict[str, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_MEMBERSHIP = re.compile(rf"({NAME})\s+(?i:in)\s*\{{([^{{}}]*)\}}")
_COMPARISON = re.compile(rf"({NAME})\s*({'|'.join(OPERATORS)})([^{{}}|&()=<>]+)")


@dataclass(frozen=True, slots=True)
class OneOf:
    name: str
    values: frozenset[str]

    @property
    def names(self) -> frozenset[str]:
        return frozenset([self.name])

    def __call__(self, active: Mapping[str, str]) -> bool:
        return active.get(self.name) in self.values

    def __str__(self) -> str:
        return f"{self.name} in {{{', '.join(sorted(self.values))}}}"


@dataclass(frozen=True, slots=True)
class Threshold:
    """A comparison on a range, whose values cannot be listed."""

    name: str
    sign: str
    bound: float

    @property
    def names(self) -> frozenset[str]:
        return frozenset([self.name])

    def __call__(self, active: Mapping[str, str]) -> bool:
        return self.name in active and OPERATORS[self.sign](float(active[self.name]), self.bound)

    def __str__(self) -> str:
        return f"{self.name} {self.sign} {self.bound}"


@dataclass(frozen=True, slots=True)
class AnyOf:
    """Alternatives, in each of which all tests must hold."""

    alternatives: list[list[Test]]

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for tests in self.alternatives for test in tests for name in test.names)

    def __call__(self, active: Mapping[str, str]) -> bool:
        return any(all(test(active) for test in tests) for tests in self.alternatives)

    def __str__(self) -> str:
        return " || ".join(" && ".join(map(str, tests)) for tests in self.alternatives)


@dataclass(frozen=True, slots=True)
class Pairs:
    """The classic forbidden clause."""

    pairs: dict[str, str]

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self.pairs)

    def __call__(self, active: Mapping[str, str]) -> bool:
        return self.pairs.items() <= active.items()

    def __str__(self) -> str:
        return "{" + ", ".join(map("=".join, sorted(self.pairs.items()))) + "}"


def declared(name: str, parameters: Mapping[str, Parameter], place: str) -> Parameter:
    if name not in parameters:
        raise InputError(place, f"no parameter '{name}' is declared. {suggest(name, parameters)}")
    return parameters[name]


def member(text: str, parameter: Parameter, place: str) -> str:
    value = parameter.spelling(text.strip())
    if value is None:
        alike = [own for own in parameter.values if own.casefold() == text.strip().casefold()]
        if len(alike) == 1:  # such as Python's True, for true
            return alike[0]
        problem = f"'{text.strip()}' is not a value of {parameter.name}."
        raise InputError(place, f"{problem} Use {parameter.describe()[:300]}.")
    return value


def parse_condition(text: str, parameters: Mapping[str, Parameter], place: str) -> list[Test]:
    """The tests that must all hold. `&&` binds tighter than `||`."""
    alternatives = [[_test(part.strip(), parameters, place) for part in both.split("&&")] for both in text.split("||")]
    return alternatives[0] if len(alternatives) == 1 else [AnyOf(alternatives)]


def _test(text: str, parameters: Mapping[str, Parameter], place: str) -> Test:
    if match := _MEMBERSHIP.fullmatch(text):
        parent = declared(match[1], parameters, place)
        return OneOf(parent.name, frozenset(member(value, parent, place) for value in match[2].split(",")))
    if not (match := _COMPARISON.fullmatch(text)):
        forms = "`parent in {a, b}`, `parent == a` or `parent > 3`, joined by && or || and without parentheses"
        raise InputError(place, f"cannot read the condition '{text[:100]}'. Write {forms}.")
    parent, sign, value = declared(match[1], parameters, place), match[2], match[3].strip()
    if parent.span:
        if math.isnan(number(value)):
            raise InputError(place, f"{parent.name} is a number, and '{value}' is not. Compare it with a number.")
        return Threshold(parent.name, sign, number(value))
    ranks = [*map(float, range(len(parent.values)))]
    if parent.ordered or sign in ("==", "!="):
        bound = float(parent.values.index(member(value, parent, place)))
    else:
        ranks, bound = [*map(number, parent.values)], number(value)
        if math.isnan(bound) or any(map(math.isnan, ranks)):
            raise InputError(place, f"{parent.name} has no order for {sign}. Declare it ordinal, or use `in {{...}}`.")
    return OneOf(
        parent.name, frozenset(v for v, at in zip(parent.values, ranks, strict=True) if OPERATORS[sign](at, bound))
    )


def parse_pairs(text: str, parameters: Mapping[str, Parameter], place: str) -> Test:
    """The classic clause, `a=1, b=2`."""
    pairs = {}
    for pair in text.split(","):
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or name in pairs:
            raise InputError(place, "cannot read this forbidden clause. Name each parameter once: {a=1, b=2}")
        pairs[name] = member(value, declared(name, parameters, place), place)
    return Pairs(pairs)
