"""Parameter files. Every line is understood or reported."""

import math
import re
import shlex
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from ..errors import InputError
from .clauses import NAME, declared, parse_condition, parse_pairs
from .model import Space, Test
from .parameter import Parameter, Span, exact, number
lazy from .expression import parse_expression  # lark is slow to import

MAX_MEGABYTES = 8
MAX_PARAMETERS = 20_000
GRID_POINTS = 7

_HEADING = re.compile(r"(?i)(conditionals?|conditions|forbidden)\s*:?")
_INLINE = r"(?:\|(?P<condition>.*))?"
_CHOICE = re.compile(
    rf"(?P<name>{NAME})(?: (?P<kind>(?i:categorical|ordinal)))? ?\{{(?P<values>[^{{}}]*)\}}"
    rf" ?\[(?P<default>[^{{}}|]*)\] ?{_INLINE}"
)
_RANGE = re.compile(
    rf"(?P<name>{NAME})(?: (?P<kind>(?i:integer|int|real)))? ?\[(?P<low>[^][,]*),(?P<high>[^][,]*)\]"
    rf" ?\[(?P<default>[^][]*)\] ?(?P<flags>(?i:log|i ?l?|l ?i?))? ?{_INLINE}"
)
_CONDITION = re.compile(rf"({NAME}) ?\|(.*)")
_IRACE = re.compile(r"""[\w.:-]+ ("[^"]*"|'[^']*') [cori](, ?log)? ?\(|\[(forbidden|global)\]""")
_FORMS = (
    "Write `name {a, b} [a]`, `name [1, 9] [3]i`, `child | parent in {a}` or `{name=a, other=b}`, "
    "or start a comment with #."
)


def parse_space(text: str, filename: object, grid_points: int = GRID_POINTS) -> Space:
    """Takes the ParamILS dialect and both PCS dialects. No line means one thing in one and another in another."""
    parameters: dict[str, Parameter] = {}
    conditions: list[tuple[str, str, str]] = []
    clauses: list[tuple[str, str]] = []
    for row, raw in enumerate(text.split("\n"), 1):
        line, place = " ".join(raw.partition("#")[0].split()), f"{filename}:{row}"
        if not line or _HEADING.fullmatch(line):
            continue
        if line[0] == "{" and line[-1] == "}":
            clauses.append((line[1:-1], place))
        elif match := _CONDITION.fullmatch(line):
            conditions.append((match[1], match[2], place))
        elif match := _CHOICE.fullmatch(line) or _RANGE.fullmatch(line):
            _declare(_choice(match, place) if match.re is _CHOICE else _range(match, place, grid_points), parameters)
            if match["condition"] is not None:
                conditions.append((match["name"], match["condition"], place))
        elif _IRACE.match(line):
            raise InputError(place, f"this is irace syntax, which has no defaults and is not read. {_FORMS}")
        else:
            raise InputError(place, f"cannot read '{line[:100]}'. {_FORMS}")
    if not parameters:
        raise InputError(f"{filename}:1", "no parameter is declared. Add a line such as: name {a, b} [a]")
    forbidden = {place: _parse_forbidden(clause, parameters, place) for clause, place in clauses}
    return Space(list(parameters.values()), _parents_first(conditions, parameters), forbidden)


def _choice(match: re.Match[str], place: str) -> Parameter:
    name, default = match["name"], match["default"].strip()
    values = tuple(dict.fromkeys(value.strip() for value in match["values"].split(",")))
    if "" in values:
        raise InputError(place, f'{name} has an empty value. Remove the stray comma, or write "" for no text.')
    for value in filter(re.compile(r"""["'\\]""").search, values):
        try:
            shlex.split(value)
        except ValueError:
            raise InputError(place, f"the value {value} of {name} has an open quote or escape. Close it.") from None
    if default not in values:
        known = ", ".join(values)[:300]
        raise InputError(place, f"the default '{default}' of {name} is not in its domain. Use one of: {known}")
    return Parameter(name, values, default, place, ordered=(match["kind"] or "").lower() == "ordinal")


def _range(match: re.Match[str], place: str, grid_points: int) -> Parameter:
    name, kind, flags = match["name"], (match["kind"] or "").lower(), (match["flags"] or "").lower()
    integer = kind.startswith("int") or "i" in flags
    low, high = (_bound(match[end].strip(), integer, name, place) for end in ("low", "high"))
    if low > high:
        raise InputError(place, f"the range of {name} runs backwards. Put the lower end first.")
    if "l" in flags and low <= 0:
        raise InputError(place, f"{name} is on a log scale, so its range must be above 0. Raise it, or drop the log.")
    span = Span(low, high, integer, "l" in flags)
    default = span.read(match["default"].strip())
    if default is None:
        raise InputError(place, f"the default '{match['default']}' of {name} is not in its domain. Use {span}.")
    return Parameter(name, span.grid(grid_points, default), default, place, ordered=True, span=span)


def _bound(text: str, integer: bool, name: str, place: str) -> float:
    value = exact(text) if integer else number(text)
    if math.isnan(value):
        kind = "whole number" if integer else "finite number"
        raise InputError(place, f"'{text}' is not a {kind}. Correct the range of {name}, or list its values in {{}}.")
    return value


def _declare(parameter: Parameter, parameters: dict[str, Parameter]) -> None:
    name, place = parameter.name, parameter.place
    if name in parameters:
        raise InputError(place, f"{name} is already declared at {parameters[name].place}. Remove one of the two.")
    if name == "config_id":
        raise InputError(place, "the name config_id is taken by a column of configs.csv. Rename the parameter.")
    if len(parameters) == MAX_PARAMETERS:
        raise InputError(place, f"more than {MAX_PARAMETERS:,} parameters. Leave out those that need no tuning.")
    parameters[name] = parameter


def _parents_first(lines: list[tuple[str, str, str]], parameters: dict[str, Parameter]) -> dict[str, list[Test]]:
    tests: dict[str, list[Test]] = {}
    places = {}
    graph: TopologicalSorter[str] = TopologicalSorter()
    for child, text, place in lines:
        required = parse_condition(text, parameters, place)
        tests.setdefault(declared(child, parameters, place).name, []).extend(required)
        places[child] = place
        graph.add(child, *sorted({name for test in required for name in test.names}))
    try:
        return {name: tests[name] for name in graph.static_order() if name in tests}
    except CycleError as error:
        cycle = error.args[1]
        raise InputError(places[cycle[0]], f"the conditions form a cycle: {' -> '.join(cycle)}. Remove one.") from None


def _parse_forbidden(text: str, parameters: Mapping[str, Parameter], place: str) -> Test:
    if re.match(rf"\s*{NAME}\s*=(?!=)", text):
        return parse_pairs(text, parameters, place)

    return parse_expression(text, parameters, place)
