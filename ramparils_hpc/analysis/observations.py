"""A sample of a run's results for the surrogate to learn from, on a scale on which effects add up."""

import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from ..history.objective import Objective
from ..history.references import Gap
from ..records import BEHIND, CAPPED, CHARGED, SOLVED, Run
from ..scenario.problem import Problem
from ..space.model import Config
from ..store import checkpoint
from ..surrogate.base import RESOLUTION
from .intervals import Floats

MOST_RUNS, MOST_CONFIGS, MOST_CELLS = 8000, 4000, 3_000_000  # the last is runs times parameters
USUAL_SPREAD = 0.7  # of log runtimes on one instance; qualities are scaled to it, for the model's priors


class Measured(NamedTuple):
    runs: list[Run]
    y: Floats  # less is better
    censored: list[bool]  # y is only a lower bound
    shown: Callable[[Floats], Floats]  # turns a difference in y into the effect that users see


def sample(problem: Problem, folder: Path) -> tuple[list[Run], dict[str, Config]]:
    """The tuning runs of up to some thousand configurations, and of each only the first so many.

    Which runs are taken does not depend on how they came out. A run that was done again counts with its latest result.
    """
    most, names = min(MOST_RUNS, MOST_CELLS // len(problem.space.parameters)), checkpoint.read_config_ids(folder)
    names = Random(0).sample(names, min(len(names), MOST_CONFIGS, most))
    configs = checkpoint.read_configs(folder, problem.space, set(names))
    runs: dict[str, dict[tuple[str, int], Run]] = {name: {} for name in configs}
    for run in checkpoint.read_runs(folder, set(configs)):
        own, pair = runs[run.config_id], (run.instance, run.seed)
        if run.purpose in CHARGED and _tells(run) > (_tells(own[pair]) if pair in own else (0, 0.0)):
            own[pair] = run
    places = Counter(place for own in runs.values() for place in range(len(own)))
    depth = int(np.searchsorted(np.cumsum([places[place] for place in range(len(places))]), most, "right"))
    return [run for own in runs.values() for run in list(own.values())[: max(1, depth)]], configs


def _tells(run: Run) -> tuple[int, float]:
    return (0, run.runtime) if run.outcome == CAPPED else (1, run.cutoff)


def measure(runs: list[Run], objective: Objective, cutoff: float) -> Measured:
    """Runtimes become logarithms. A failure is over its cutoff, and a capped run over its time so far."""
    if objective.quality:
        ended = [run for run in runs if run.cutoff == cutoff and (run.outcome != CAPPED or run.status == BEHIND)]
        return _of_qualities(ended, objective)
    times = [run.runtime if run.outcome in (SOLVED, CAPPED) else run.cutoff for run in runs]
    y = np.log([time or RESOLUTION for time in times])
    return Measured(runs, y, [run.outcome != SOLVED for run in runs], np.expm1)


def _of_qualities(runs: list[Run], objective: Objective) -> Measured:
    """Qualities become logarithms if they all have one sign, and otherwise gaps. An area is a gap already.

    A run without one counts as worse than all on its instance, and one that fell behind as worse than the best quarter.
    """
    for run in runs:
        objective.learn(run)
    measures = [math.nan if run.outcome == CAPPED else objective.measure(run) for run in runs]
    known: dict[str, list[float]] = {}
    for run, value in zip(runs, measures, strict=True):
        if not math.isnan(value):
            known.setdefault(run.instance, []).append(value)
    signs = {(value > 0) - (value < 0) for own in known.values() for value in own}
    sign = signs.pop() if len(signs) == 1 and not objective.needs_curves else 0
    gaps = {name: Gap(0, 1) if objective.needs_curves else Gap.among(own, None) for name, own in known.items()}

    def scaled(instance: str, value: float) -> float:
        return sign * math.log(abs(value)) if sign else gaps[instance](value)

    quartiles = {name: np.quantile([scaled(name, q) for q in own], [0.25, 0.5, 1]) for name, own in known.items()}
    kept = [(run, value) for run, value in zip(runs, measures, strict=True) if run.instance in known]
    y = np.zeros(len(kept))
    for row, (run, value) in enumerate(kept):
        low, middle, worst = quartiles[run.instance]
        y[row] = (low if run.status == BEHIND else worst if math.isnan(value) else scaled(run.instance, value)) - middle
    unit = float(np.abs(y).mean() if y.any() else 1.0) / USUAL_SPREAD
    users = 1 if objective.needs_curves else objective.sign

    def shown(change: Floats) -> Floats:
        return users * (sign * np.expm1(sign * unit * change) if sign else unit * change) + 0.0

    return Measured([run for run, _ in kept], y / unit, [math.isnan(value) for _, value in kept], shown)
