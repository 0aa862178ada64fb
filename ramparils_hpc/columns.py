"""Operations that work alike on one run and on a DataFrame of runs, so that a rule about runs is written only once.

In such a rule, `runs.runtime` is a number or a column. Combine conditions with `&`, `|` and `negated`.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

lazy import numpy

Runs = Any  # a Run, or a DataFrame with its fields as columns
Values = Any  # a number, text or truth value for a Run; a column for a DataFrame


def _is_column(values: Values) -> bool:
    return getattr(values, "ndim", 0) > 0


def where(condition: Values, yes: Values, no: Values) -> Values:
    if condition is True or condition is False or not _is_column(condition):
        return yes if condition else no

    return numpy.where(condition, yes, no)


def negated(condition: Values) -> Values:
    return condition ^ True


def among(texts: Values, options: Collection[str]) -> Values:
    return texts in options if isinstance(texts, str) else texts.isin(options)


def says(statuses: Values, words: Collection[str]) -> Values:
    """Whether the status is one of these lower-case words, in any case."""
    if isinstance(statuses, str):
        return statuses.lower() in words
    return statuses.isin([status for status in statuses.dropna().unique() if status.lower() in words])


def count(condition: Values) -> int:
    return int(condition.sum() if _is_column(condition) else condition)


def total(values: Values, condition: Values) -> float:
    """The sum of the values for which the condition holds."""
    if _is_column(condition):
        return float(values[condition].sum())
    return float(values) if condition else 0.0


def largest(values: Values, condition: Values, at_least: float) -> float:
    if _is_column(condition):
        return float(values[condition].to_numpy().max(initial=at_least))
    return float(values) if condition and values > at_least else at_least


def largest_by(keys: Values, values: Values) -> Iterable[tuple[str, int]]:
    return [(keys, values)] if isinstance(keys, str) else values.groupby(keys, observed=True).max().items()


def grouped(keys: Values, values: Values, condition: Values) -> Iterable[tuple[str, list[float]]]:
    """The values for which the condition holds, by key."""
    if not _is_column(condition):
        return [(keys, [values])] * bool(condition)
    return ((key, own.tolist()) for key, own in values[condition].groupby(keys[condition], observed=True))


def each(function: Callable[..., float], *arguments: Values) -> Values:
    """The function's result for each run."""
    if not _is_column(arguments[0]):
        return function(*arguments)

    return numpy.fromiter(map(function, *(column.tolist() for column in arguments), strict=True), float)


def distinct(texts: Values, condition: Values) -> Iterable[str]:
    return texts[condition].unique() if _is_column(condition) else [texts] * bool(condition)


def answers(runs: Runs, condition: Values) -> Iterable[tuple[str, str, Iterable[str]]]:
    """Each instance and status among the runs for which the condition holds, with the configurations that gave it."""
    if not _is_column(condition):
        return [(runs.instance, runs.status, [runs.config_id])] * bool(condition)
    chosen = runs[condition]
    names, groups = chosen.config_id.to_numpy(object), chosen.groupby(["instance", "status"], observed=True).indices
    return ((instance, status, names[rows]) for (instance, status), rows in groups.items())
