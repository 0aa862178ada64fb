"""The held-out test: how the winner does against the start, and how sure that is."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..history.answers import Answers
from ..history.objective import Objective
from ..records import CRASHED, SOLVED, Run, RunKey
from ..scenario.instances import held_out_pairs
from ..scenario.problem import Problem
from ..space.model import Config
from ..units import count

CONFIDENCE, RESAMPLES = 0.95, 4000
# With fewer instances, resampling has too few outcomes to say anything.
FEWEST_INSTANCES = 5
Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Verdict:
    """The result of the held-out test.

    Each pair of numbers is (default, tuned). `gain` is a speed-up for runtimes, and a difference for qualities.
    """

    objective: str
    instances: int
    scores: tuple[float, float]
    solved: tuple[int, int]
    invalid: tuple[int, int]
    gain: float
    interval: tuple[float, float] | None
    wins: int
    losses: int
    ties: int
    disagreements: list[str]
    crashed_on: list[str]
    overlap: int
    changed: bool
    command: str
    core_hours: float
    costs: tuple[list[float], list[float]]

    @property
    def is_runtime(self) -> bool:
        return self.objective.endswith("runtime")

    def figure(self) -> str:
        form = "{:.2f}x" if self.is_runtime else "{:.4g}"
        low, high = map(form.format, self.interval or (0, 0))
        return form.format(self.gain) + (f" (95% interval {low} to {high})" if self.interval else " (no interval)")

    def headline(self) -> str:
        neutral, (low, high) = float(self.is_runtime), self.interval or (math.nan, math.nan)
        what = (
            f"{'speed-up' if self.is_runtime else 'improvement'} {self.figure()} on {count(self.instances, 'instance')}"
        )
        if not self.changed:
            return "No gain: tuning found nothing better than the default."
        if self.disagreements:
            return f"Do not trust this result: {count(len(self.disagreements), 'answer')} in dispute; {what}."
        if self.invalid[1] > self.invalid[0] or high < neutral:
            return f"No gain: the tuned configuration is worse; {what}."
        return f"A clear gain: {what}." if low > neutral else f"No clear gain: {what}."

    def rows(self) -> list[tuple[str, str]]:
        rows = [
            ("Test", self.headline()),
            ("Scores", "{}: default {:.6g}, tuned {:.6g}".format(self.objective, *self.scores)),
            ("Solved", "default {}, tuned {}, of {}".format(*self.solved, len(self.costs[0]))),
            ("Wins", f"tuned wins {self.wins}, loses {self.losses}, ties {self.ties}"),
            ("Cost", f"{self.core_hours:.3g} core-hours of tuning"),
            ("Command", self.command),
        ]
        if any(self.invalid):
            rows.append(
                ("Note", "No quality from {} default and {} tuned runs; scores leave those out.".format(*self.invalid))
            )
        if self.crashed_on:
            rows.append(("Note", f"Runs crashed, which weighs on the scores, on: {', '.join(self.crashed_on[:10])}"))
        if self.disagreements:
            rows.append(
                (
                    "Note",
                    f"One contradicts the other, or the list, on: {', '.join(self.disagreements[:10])}",
                )
            )
        if self.overlap:
            rows.append(("Note", f"The test set overlaps the training set in {count(self.overlap, 'instance')}."))
        return rows


def judge(problem: Problem, winner: Config, runs: Iterable[Run], core_hours: float) -> Verdict | None:
    """Compares the winner with the default on the test set. None unless both have finished all test runs."""
    scenario, ids = problem.scenario, (problem.start.id, winner.id)
    objective, pairs, cutoff = Objective.of(scenario), held_out_pairs(scenario, problem.test), scenario.cutoff_time
    own = [run for run in runs if run.config_id in ids]
    for run in own:
        objective.learn(run)
    found: dict[tuple[str, str, int], tuple[Run, float]] = {}
    for run in own:
        if (cost := objective.cost(run, cutoff)) is not None:
            found.setdefault(run[:3], (run, cost))
    if not pairs or any((name, *pair) not in found for name in ids for pair in pairs):
        return None
    sides = [[found[(name, *pair)] for pair in pairs] for name in ids]
    answers = Answers(problem.expected)
    for run, _ in sides[0] + sides[1]:
        answers.add(run.instance, run.status, run.config_id)
    before, after = (np.array([cost for _, cost in side]) for side in sides)
    valid = ~np.isnan(before + after)
    aggregate = _aggregate(objective)
    scores = [float(aggregate(costs[valid])) if valid.any() else math.nan for costs in (before, after)]
    names = [pair.instance for pair, kept in zip(pairs, valid, strict=True) if kept]
    paired = [_by_instance(names, costs[valid], objective) for costs in (before, after)]
    ranked = [np.nan_to_num(costs, nan=np.inf) for costs in (before, after)]
    return Verdict(
        objective=f"{scenario.overall_obj} {scenario.run_obj}",
        instances=len(problem.test.names),
        scores=(scores[0], scores[1]),
        solved=(sum(run.outcome == SOLVED for run, _ in sides[0]), sum(run.outcome == SOLVED for run, _ in sides[1])),
        invalid=(int(np.isnan(before).sum()), int(np.isnan(after).sum())),
        gain=scores[0] - scores[1] if objective.quality else (scores[0] + 1e-9) / (scores[1] + 1e-9),
        interval=interval(paired[0], paired[1], objective),
        wins=int((ranked[1] < ranked[0]).sum()),
        losses=int((ranked[1] > ranked[0]).sum()),
        ties=int((ranked[1] == ranked[0]).sum()),
        disagreements=sorted(answers.disputed),
        crashed_on=sorted({run.instance for side in sides for run, _ in side if run.outcome == CRASHED}),
        overlap=len(set(problem.test.names) & set(problem.train.names)),
        changed=winner != problem.start,
        command=problem.command_line(RunKey(winner.id, *pairs[0], cutoff), winner),
        core_hours=core_hours,
        costs=(before.tolist(), after.tolist()),
    )


def _aggregate(objective: Objective) -> Callable[..., Any]:
    if objective.median:
        return np.median
    return np.mean


def _by_instance(names: Sequence[str], costs: Floats, objective: Objective) -> Floats:
    """Groups the test runs by instance. Runs on one instance are not independent, so they are resampled as one."""
    groups: dict[str, list[float]] = {}
    for name, cost in zip(names, costs.tolist(), strict=True):
        groups.setdefault(name, []).append(cost)
    aggregate = _aggregate(objective)
    return np.array([own[0] if len(own) == 1 else aggregate(own) for own in groups.values()])


def interval(before: Floats, after: Floats, objective: Objective) -> tuple[float, float] | None:
    """The confidence interval of the gain.

    A paired bootstrap. For means it is studentised, since plain percentiles are too narrow for heavy tails.
    """
    size = len(before)
    if size < FEWEST_INSTANCES:
        return None

    def estimate(a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """The gain, as a logarithm for runtimes, and its standard error."""
        x, y = (_aggregate(objective)(side, axis=-1, keepdims=True) for side in (a, b))
        if not objective.quality:
            x, y = x + 1e-9, y + 1e-9
        gain, terms = (x - y, a - b) if objective.quality else (np.log(x / y), a / x - b / y)
        return gain[..., 0], terms.std(-1) / math.sqrt(size)

    rng, batch = np.random.default_rng(0), max(1, min(RESAMPLES, 2**20 // size))
    picks = (rng.integers(size, size=(batch, size)) for _ in range(max(1, min(RESAMPLES // batch, 100))))
    gains, errors = np.hstack([estimate(before[pick], after[pick]) for pick in picks])
    gain, error = estimate(before, after)
    ends = np.quantile(gains, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    if not objective.median:
        # The floor keeps a resample that happens to hold only ties from giving an endless interval.
        reach = np.quantile(np.abs(gains - gain) / np.maximum(errors, error / 4 + 1e-300), CONFIDENCE) * error
        ends = np.array([gain - reach, gain + reach])
    low, high = ends if objective.quality else np.exp(ends)
    return float(low), float(high)
