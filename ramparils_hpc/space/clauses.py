"""Conditions and forbidden clauses. A test of an inactive parameter is false."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..errors import InputError, suggest
from .model import Test
from .parameter import Parameter

NAME = r"[^\s{}\[\]|,=<>!&()]+"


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
        raise InputError(place, f"'{text.strip()}' is not a value of {parameter.name}. Use {parameter.describe()}.")
    return value


def parse_condition(text: str, parameters: Mapping[str, Parameter], place: str) -> Test:
    match = re.fullmatch(rf"({NAME})\s+(?i:in)\s*\{{([^{{}}]*)\}}", text.strip())
    if not match:
        raise InputError(place, f"cannot read the condition '{text.strip()}'. Write: child | parent in {{a, b}}")
    parent = declared(match[1], parameters, place)
    return OneOf(parent.name, frozenset(member(value, parent, place) for value in match[2].split(",")))


def parse_forbidden(text: str, parameters: Mapping[str, Parameter], place: str) -> Test:
    pairs = {}
    for pair in text.split(","):
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or name in pairs:
            raise InputError(place, "cannot read this forbidden clause. Name each parameter once: {a=1, b=2}")
        pairs[name] = member(value, declared(name, parameters, place), place)
    return Pairs(pairs)
