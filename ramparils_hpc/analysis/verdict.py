"""The held-out test: how the winner does against the start, and what may be claimed from that."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..history.answers import Answers
from ..records import CRASHED, Run, RunKey
from ..scenario.instances import held_out_pairs
from ..scenario.problem import Problem
from ..space.model import Config
from ..units import count, factor, scores
from . import intervals
from .intervals import TINY, Interval
from .paired import Finished, Paired

# What the test supports: a gain in the objective, a gain on the typical instance alone, a loss, or nothing.
GAIN, TYPICAL_GAIN, LOSS, UNCLEAR = "gain", "typical gain", "loss", "unclear"


@dataclass(frozen=True)
class Verdict:
    """The result of the held-out test. Each pair of numbers is (default, tuned), in the user's own sign."""

    objective: str
    instances: int
    runs: int  # of each of the two
    scores: tuple[float, float]
    solved: tuple[int, int]  # under a quality, the runs that gave one
    invalid: tuple[int, int]
    # The ratio of the scores for runtimes. Otherwise by how much the tuned score is better, which under `solved` is a
    # share of the instances.
    gain: float
    interval: Interval | None
    speed_up: float | None  # the geometric mean on the instances where both solve
    speed_up_interval: Interval | None
    both_solved: int
    unseen: float | None  # the highest share of instances on which only the tuned configuration may fail
    qualities: tuple[float, float] | None  # their means
    wins: int  # by instance
    losses: int
    ties: int
    disagreements: list[str]
    crashed_on: list[str]
    overlap: int
    changed: bool
    command: str
    core_hours: float
    costs: tuple[list[float], list[float]]
    claim: str = UNCLEAR

    @property
    def is_runtime(self) -> bool:
        """Whether `gain` is a ratio."""
        return self.objective.endswith("runtime")

    @property
    def is_loss(self) -> bool:
        return self.claim == LOSS

    def figure(self) -> str:
        """The gain with its interval."""
        if self.is_runtime:
            return ratio_in_words(self.gain, self.interval)
        gain, *ends = (
            f"{number:.1%}" if self.objective == "solved count" else scores(self.objective, number)[0]
            for number in (self.gain, *(self.interval or ()))
        )
        return _with_interval(gain, ends)

    def _gain_in_words(self) -> str:
        kind = "ratio" if self.is_runtime else "share gained" if self.objective == "solved count" else "improvement"
        return f"{kind} {self.figure()}"

    def headline(self) -> str:
        what = f"{self.objective}, {self._gain_in_words()} on {count(self.instances, 'instance')}"
        if self.objective == "solved count":
            what = "tuned solves {1} of {2} and the default {0}; {3}".format(
                *self.solved, self.runs, self._gain_in_words()
            )
        if not self.changed:
            return "No gain: tuning found nothing better than the default."
        if self.disagreements:
            return f"Do not trust this result: {count(len(self.disagreements), 'answer')} in dispute; {what}."
        if self.invalid[1] > self.invalid[0]:
            failures = f"{count(self.invalid[1], 'run')} gave no quality, against the default's {self.invalid[0]}"
            return f"{'No gain: the tuned configuration is worse' if self.is_loss else 'No clear gain'}: {failures}."
        if self.claim == TYPICAL_GAIN and self.objective == "solved count":
            return f"No clear gain in the solved count: {what}. A typical gain in time: {self._typical()}."
        if self.claim == TYPICAL_GAIN:
            doubt = "Unseen timeouts could reverse" if self.speed_up else "The data leave open"
            return f"A typical gain: {self._typical()}. {doubt} the {self.objective}."
        if self.claim == LOSS:
            return f"No gain: the tuned configuration is worse: {self._typical()}."
        return f"A clear gain: {what}." if self.claim == GAIN else f"No clear gain: {what}."

    def _typical(self) -> str:
        if self.speed_up and (self.claim != LOSS or self.solved[0] == self.solved[1]):
            where = f"{count(self.both_solved, 'instance')} that both solve"
            return f"speed-up {ratio_in_words(self.speed_up, self.speed_up_interval)} on the {where}"
        return f"it wins on {self.wins} and loses on {self.losses} of {count(self.instances, 'instance')}"

    def rows(self) -> list[tuple[str, str]]:
        rows = [("Test", self.headline())]
        if self.qualities is None or min(self.solved) < self.runs:
            rows.append(("Solved", "default {0} of {2}, tuned {1} of {2}".format(*self.solved, self.runs)))
        default, tuned = scores(self.objective, *self.scores, digits=4)
        rows.append(("Scores", f"{self.objective}: default {default}, tuned {tuned}; {self._gain_in_words()}"))
        if self.qualities and self.objective != "mean quality":
            rows.append(("Quality", "mean: default {}, tuned {}".format(*scores("", *self.qualities, digits=6))))
        if self.speed_up:
            where = f"the geometric mean on the {count(self.both_solved, 'instance')} that both solve"
            rows.append(("Speed-up", f"{ratio_in_words(self.speed_up, self.speed_up_interval)}, {where}"))
        if self.unseen and self.changed:
            rows.append(("Risk", f"on up to {self.unseen:.1%} of such instances, the tuned one alone may time out"))
        rows += [
            ("Wins", f"tuned wins {self.wins}, loses {self.losses}, ties {self.ties}"),
            ("Cost", f"{self.core_hours:.3g} core-hours of tuning"),
            ("Command", self.command),
        ]
        return rows + [("Note", note) for note in self._notes()]

    def _notes(self) -> Iterable[str]:
        if self.is_loss:
            yield "The tuned configuration is clearly worse on held-out instances, so the result is the default."
        if any(self.invalid):
            yield "No quality from {} default and {} tuned runs; scores leave those out.".format(*self.invalid)
        if self.crashed_on:
            weighs = ", which weighs on the scores," * (not any(self.invalid))
            yield f"Runs crashed{weighs} on: {', '.join(self.crashed_on[:10])}"
        if self.disagreements:
            yield f"One contradicts the other, or the list, on: {', '.join(self.disagreements[:10])}"
        if self.overlap:
            yield f"The test set overlaps the training set in {count(self.overlap, 'instance')}."


def ratio_in_words(ratio: float, interval: Interval | None) -> str:
    return _with_interval(factor(ratio), list(map(factor, interval or ())))


def _with_interval(value: str, ends: list[str]) -> str:
    return f"{value} (95% interval {' to '.join(ends)})" if ends else f"{value} (no interval)"


def judge(problem: Problem, winner: Config, runs: Iterable[Run], core_hours: float) -> Verdict | None:
    """Compares the winner with the start on the test set. None unless both have finished all test runs."""
    finished = Finished(problem, {problem.start.id, winner.id}, runs)
    return compare(problem, finished, problem.start, winner, core_hours)


def compare(problem: Problem, finished: Finished, default: Config, tuned: Config, core_hours: float) -> Verdict | None:
    scenario, objective = problem.scenario, finished.objective
    pairs = held_out_pairs(scenario, problem.test)
    if not (paired := finished.paired(default.id, tuned.id, pairs)):
        return None
    answers, runs = Answers(problem.expected), paired.runs[0] + paired.runs[1]
    for run in runs:
        answers.add(run.instance, run.status, run.config_id)
    solved, invalid = paired.solved.sum(1).astype(int).tolist(), np.isnan(paired.costs).sum(1).tolist()
    before, after = solved if objective.counts_solved else map(objective.shown, paired.scores)
    gain, interval = _gain(paired, scenario.cutoff_time, is_rank=scenario.overall_obj == "rank")
    logs = np.zeros((2, 0)) if objective.quality else paired.log_runtimes
    ends, failures = intervals.bootstrap(logs[0], logs[1], ratio=False), paired.by_instance(1 - paired.solved)
    wins, losses = _wins_and_losses(paired)
    means = paired.by_instance(paired.qualities, paired.both_solved) if objective.quality else np.zeros((2, 0))
    verdict = Verdict(
        objective=scenario.objective_name,
        instances=len(problem.test.names),
        runs=len(pairs),
        scores=(before, after),
        solved=(solved[0], solved[1]),
        invalid=(invalid[0], invalid[1]),
        gain=gain,
        interval=interval if tuned != default else None,
        speed_up=math.exp((logs[0] - logs[1]).mean()) if logs.size else None,
        speed_up_interval=ends and (math.exp(ends[0]), math.exp(ends[1])),
        both_solved=logs.shape[1],
        unseen=None
        if objective.quality
        else intervals.highest_rate(int((failures[1] > failures[0]).sum()), failures.shape[1]),
        qualities=(float(means[0].mean()), float(means[1].mean())) if means.size else None,
        wins=wins,
        losses=losses,
        ties=len(problem.test.names) - wins - losses,
        disagreements=sorted(answers.disputed),
        crashed_on=sorted({run.instance for run in runs if run.outcome == CRASHED}),
        overlap=len(set(problem.test.names) & set(problem.train.names)),
        changed=tuned != default,
        command=problem.command_line(RunKey(tuned.id, *pairs[0], scenario.cutoff_time), tuned),
        core_hours=core_hours,
        costs=(objective.shown(paired.costs[0]).tolist(), objective.shown(paired.costs[1]).tolist()),
    )
    return replace(verdict, claim=_claim(verdict, paired))


def _gain(paired: Paired, cutoff: float, *, is_rank: bool) -> tuple[float, Interval | None]:
    objective, (before, after), (first, second) = paired.objective, paired.scores, paired.instance_costs
    if objective.counts_solved:
        first, second = paired.by_instance(1 - paired.solved)
        return float((first - second).mean()), intervals.with_unseen(first, second, 1, ratio=False)
    gain = before - after if objective.quality else (before + TINY) / (after + TINY)
    if is_rank or not (objective.quality or objective.median):
        worst = 1 if is_rank else cutoff * objective.penalty
        return gain, intervals.with_unseen(first, second, worst, ratio=not is_rank)
    return gain, intervals.bootstrap(first, second, ratio=not objective.quality, median=objective.median)


def _wins_and_losses(paired: Paired) -> tuple[int, int]:
    """By instance. Fewer invalid results win, and then the lower cost."""
    invalid = paired.by_instance(np.isnan(paired.costs) * 1.0)
    costs = paired.by_instance(np.where(paired.valid, paired.costs, 0.0), median=paired.objective.median)
    lead = np.where(invalid[0] == invalid[1], costs[0] - costs[1], invalid[0] - invalid[1])
    return int((lead > 0).sum()), int((lead < 0).sum())


def _claim(verdict: Verdict, paired: Paired) -> str:
    """A claim needs an interval or a test on its side, and no other figure against it."""
    if not verdict.changed or verdict.disagreements:
        return UNCLEAR
    invalid = paired.by_instance(np.isnan(paired.costs) * 1.0)
    fewer, more = int((invalid[1] < invalid[0]).sum()), int((invalid[1] > invalid[0]).sum())
    if intervals.outnumber(fewer, more) or intervals.outnumber(more, fewer, intervals.TAIL):
        return GAIN if fewer > more else LOSS
    neutral, (low, high) = float(verdict.is_runtime), verdict.interval or (math.nan, math.nan)
    if paired.objective.quality:
        wins, losses = verdict.wins, verdict.losses
        is_faster, is_slower = intervals.outnumber(wins, losses), intervals.outnumber(losses, wins)
    else:
        default, tuned = paired.log_runtimes
        least, most = intervals.bootstrap(default, tuned, ratio=False, tail=intervals.STRICT_TAIL) or (0, 0)
        is_faster, is_slower = least > 0, most < 0
    (before, after), more_solved = paired.scores, verdict.solved[1] - verdict.solved[0]
    if (high < neutral or (is_slower and after > before and more_solved <= 0)) and fewer <= more:
        return LOSS
    if more > fewer:
        return UNCLEAR
    return GAIN if low > neutral else TYPICAL_GAIN if is_faster and after < before and more_solved >= 0 else UNCLEAR
