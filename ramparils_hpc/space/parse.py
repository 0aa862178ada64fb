"""Parameter files. Every line is understood or reported."""

import re
import shlex
from graphlib import CycleError, TopologicalSorter

from ..errors import InputError
from .clauses import NAME, declared, parse_condition, parse_forbidden
from .model import Space, Test
from .parameter import Parameter

MAX_MEGABYTES = 8
MAX_PARAMETERS = 20_000

_HEADING = re.compile(r"(?i)(conditionals?|conditions|forbidden)\s*:?")
_DECLARATION = re.compile(rf"({NAME})\s*\{{([^{{}}]*)\}}\s*\[([^{{}}|]*)\]\s*(?:\|(.*))?")
_CONDITION = re.compile(rf"({NAME})\s*\|(.*)")
_FORMS = "Write `name {a, b} [a]`, `child | parent in {a}` or `{name=a, other=b}`, or start a comment with #."


def parse_space(text: str, filename: object) -> Space:
    parameters: dict[str, Parameter] = {}
    conditions: list[tuple[str, str, str]] = []
    clauses: list[tuple[str, str]] = []
    for number, raw in enumerate(text.split("\n"), 1):
        line, place = raw.partition("#")[0].strip(), f"{filename}:{number}"
        if not line or _HEADING.fullmatch(line):
            continue
        if line[0] == "{" and line[-1] == "}":
            clauses.append((line[1:-1], place))
        elif match := _CONDITION.fullmatch(line):
            conditions.append((match[1], match[2], place))
        elif match := _DECLARATION.fullmatch(line):
            _declare(_choice(match[1], match[2], match[3].strip(), place), parameters)
            if match[4] is not None:
                conditions.append((match[1], match[4], place))
        else:
            raise InputError(place, f"cannot read '{line[:100]}'. {_FORMS}")
    if not parameters:
        raise InputError(f"{filename}:1", "no parameter is declared. Add a line such as: name {a, b} [a]")
    forbidden = {place: parse_forbidden(clause, parameters, place) for clause, place in clauses}
    return Space(list(parameters.values()), _parents_first(conditions, parameters), forbidden)


def _choice(name: str, domain: str, default: str, place: str) -> Parameter:
    values = tuple(dict.fromkeys(value.strip() for value in domain.split(",")))
    for value in values:
        try:
            words = shlex.split(value)
        except ValueError:
            raise InputError(place, f"the value {value} of {name} has an open quote or escape. Close it.") from None
        if not words:
            raise InputError(place, f'{name} has an empty value. Remove the stray comma, or write "" for no text.')
    if default not in values:
        raise InputError(place, f"the default '{default}' of {name} is not in its domain. Use one of: {domain.strip()}")
    return Parameter(name, values, default, place)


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
        test = parse_condition(text, parameters, place)
        tests.setdefault(declared(child, parameters, place).name, []).append(test)
        places[child] = place
        graph.add(child, *sorted(test.names))
    try:
        return {name: tests[name] for name in graph.static_order() if name in tests}
    except CycleError as error:
        cycle = error.args[1]
        raise InputError(places[cycle[0]], f"the conditions form a cycle: {' -> '.join(cycle)}. Remove one.") from None
