"""What a run has learnt of each parameter: the effect of each value, which parameters matter, and which interact."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..history.objective import INVALID, Objective
from ..scenario.problem import Problem
from ..space.model import Config
from ..surrogate.base import Observation
from ..surrogate.linear.contrasts import Contrasts
from ..surrogate.linear.data import Scale
from ..surrogate.linear.encoding import Encoding, Levels
from ..surrogate.linear.posterior import features
from . import observations
from .intervals import Floats
from .uneven import uneven_variances

ERRORS = 2.3  # standard errors to each end of an interval; a little over 1.96, since the model is never quite right
# What the model cannot see goes into the errors too: interactions that it lacks, as a share of the effect; and how much
# an effect differs on the instances that have had few runs or none, on the log scale.
MISFIT, BY_INSTANCE = 0.12, 0.3
DOUBT = 1.5  # standard errors that are taken off an effect before it counts toward importance
# A parameter is dead if no interval reaches beyond this share of the largest effect, or beyond this on the log scale.
DEAD_SHARE, DEAD_CHANGE = 0.25, 0.2


class Effect(NamedTuple):
    """By what share the runtime or the quality changes if the parameter has this value in place of the start's."""

    parameter: str
    value: str
    effect: float  # NaN if the runs say nothing of it
    low: float
    high: float
    runs: int


class Learnt(NamedTuple):
    effects: list[Effect]
    importance: dict[str, float]  # most important first; the shares add up to 1, unless all are 0
    interactions: dict[tuple[str, str], float]  # on the same scale
    dead: list[str]
    gains: dict[str, float]  # of each parameter's value in the winner, on the model's scale


def learn(problem: Problem, folder: Path, winner: Config) -> Learnt:
    """Fits the model to the recorded runs. Each effect holds where the other parameters are as in the winner."""
    encoding, scenario = Encoding(problem.space, problem.start), problem.scenario
    runs, configs = observations.sample(problem, folder)
    objective = Objective.of(scenario, problem.expected, problem.best_known)
    measured = observations.measure(runs, objective, scenario.cutoff_time)
    levels = {name: encoding.levels(config.active) for name, config in configs.items()}
    seen = np.array([levels[run.config_id] for run in measured.runs], dtype=int).reshape(-1, len(encoding.names))
    model = _fit(encoding, measured, levels, objective, winner) if (seen != seen[:1]).any() else None
    unseen = _unseen_share(measured, len(problem.train.names)) * BY_INSTANCE**2
    uneven = _uneven(model) if model and model.terms else {}
    effects, variances, hints, gains, reach, largest = [], {}, {}, {}, {}, 0.0
    for p, name in enumerate(encoding.names):
        counts = np.bincount(seen[:, p], minlength=encoding.sizes[p] + 1)[:-1]
        views = (problem.start, winner), (winner, winner), (problem.start, problem.start)
        sizes, errors = np.array([_changes(model, encoding, p, counts, *view) for view in views]).swapaxes(0, 1)
        errors = np.sqrt(errors**2 + (MISFIT * sizes) ** 2 + unseen * (errors > 0))
        # Of two changes that do the same, neither matters in the winner. So importance looks around the start too.
        change, error, away, doubt = sizes[0], errors[0], sizes[1:], errors[1:]
        ends = np.sort(measured.shown(np.array([change - ERRORS * error, change + ERRORS * error])), axis=0)
        columns = encoding.values[p], measured.shown(change).tolist(), *ends.tolist(), counts.tolist()
        effects += [Effect(name, *row) for row in zip(*columns, strict=True)]
        sure = np.ma.masked_invalid(_less_doubt(away, doubt))
        variances[name] = float(sure.var(1).filled(0).mean()) + uneven.get(p, 0.0)
        hints[name] = float(np.nan_to_num(np.abs(away) / (doubt + 1e-9)).max(initial=0))
        gains[name] = -float(np.nan_to_num(change[encoding.levels(winner.values)[p]]))
        gains[name] += math.sqrt(uneven.get(p, 0.0))
        reach[name] = (
            float(np.max(np.abs(change) + ERRORS * error)) if len(counts) > 1 and p not in uneven else math.nan
        )
        largest = max(largest, float(np.abs(sure.filled(0)).max()))
    total, pairs = sum(variances.values()) or 1.0, dict(_interactions(model)) if model else {}
    limit, paired = min(DEAD_SHARE * largest, DEAD_CHANGE), {name for pair in pairs for name in pair}
    place = {name: at for at, name in enumerate(problem.space.parameters)}
    return Learnt(
        sorted(effects, key=lambda row: place[row.parameter]),
        {name: variances[name] / total for name in sorted(place, key=lambda n: (-variances[n], -hints[n]))},
        {pair: pairs[pair] / total for pair in sorted(pairs, key=lambda pair: -pairs[pair])},
        [name for name in place if reach[name] < limit and variances[name] < 1e-3 * total and name not in paired],
        gains,
    )


def _uneven(model: Contrasts) -> dict[int, float]:
    """The parameters that matter on some instances only, each with the variance that it causes.

    A range is cut into thirds, since each of its levels has too few runs on one instance.
    """
    encoding, levels = model.encoding, model.sample.levels
    is_range = np.array([bool(parameter.span) for parameter in encoding.parameters])
    return uneven_variances(
        model.residuals, model.sample.group, np.where(is_range, 3 * levels // encoding.sizes, levels)
    )


def _unseen_share(measured: observations.Measured, instances: int) -> float:
    """The variance of the runs' mean over instances, per unit of variance between instances. 0 if all have as many."""
    counts = np.unique([run.instance for run in measured.runs], return_counts=True)[1]
    return max(0.0, float(((counts / counts.sum()) ** 2).sum()) - 1 / instances)


def _fit(
    encoding: Encoding, measured: observations.Measured, levels: dict[str, Levels], objective: Objective, winner: Config
) -> Contrasts:
    numbers: dict[str, int] = {}
    rows = []
    for run, y, censored in zip(measured.runs, measured.y.tolist(), measured.censored, strict=True):
        cost = (INVALID if censored else y) if objective.quality else math.exp(y)
        instance = numbers.setdefault(run.instance, len(numbers))
        rows.append(Observation(run.config_id, levels[run.config_id], instance, cost, censored))
    return Contrasts(encoding, rows, Scale(objective, math.inf, rows), measured.y, encoding.levels(winner.active))


def _changes(
    model: Contrasts | None, encoding: Encoding, p: int, counts: Levels, against: Config, within: Config
) -> tuple[Floats, Floats]:
    """The effects of the parameter's levels `against` its value in one configuration, and their errors.

    The other parameters have their values `within` a second one.
    """
    name, parameter, space = encoding.names[p], encoding.parameters[p], encoding.space
    origin = int(encoding.levels(against.values)[p])
    unknown = np.where(np.arange(len(counts)) == origin, 0.0, math.nan)
    if model is None or (p,) not in model.blocks:
        return unknown, unknown
    is_parent = any(name in test.names for tests in space.conditions.values() for test in tests)
    if is_parent:  # its value decides which others are active
        rows = np.array([encoding.levels(space.change(within, {name: value}).active) for value in encoding.values[p]])
    else:
        rows = np.tile(encoding.levels(within.active), (len(counts), 1))
    rows[:, p] = np.arange(len(counts))
    x, tried = model.design(rows), np.flatnonzero(counts)
    # Of a range, the model can speak for the levels between those that were tried.
    between = (tried.min(initial=len(counts)) <= rows[:, p]) & (rows[:, p] <= tried.max(initial=-1))
    is_known = between if parameter.span else counts > 0
    change, error = model.estimate(x - x[origin])
    return np.where(is_known, change, unknown), np.where(is_known, error, unknown)


def _less_doubt(effects: Floats, errors: Floats) -> Floats:
    return np.asarray(np.sign(effects) * np.maximum(np.abs(effects) - DOUBT * errors, 0))


def _interactions(model: Contrasts) -> Iterator[tuple[tuple[str, str], float]]:
    """The variance of each pair's own term over all its combinations of values, if that is clearly more than 0."""
    encoding = model.encoding
    for p, q in (term for term in model.terms if len(term) == 2):
        rows = np.zeros((encoding.sizes[p] * encoding.sizes[q], len(encoding.names)), dtype=int)
        rows[:, [p, q]] = list(product(range(encoding.sizes[p]), range(encoding.sizes[q])))
        effects, errors = model.estimate(features(encoding, (p, q), rows), (p, q))
        if (np.abs(effects) > 2 * ERRORS * errors).any():  # the search has picked it from many pairs
            yield (encoding.names[p], encoding.names[q]), float((_less_doubt(effects, errors) ** 2).mean())
