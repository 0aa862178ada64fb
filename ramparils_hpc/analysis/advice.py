"""What to do next, as the summary and the report end with it."""

import math
from collections.abc import Iterator
from pathlib import Path

from ..scenario.problem import Problem
from ..search.state import State
from ..space.model import Config
from ..space.parameter import Parameter, number
from ..store import checkpoint
from ..store.status import Snapshot
from ..units import count
from .convergence import standings
lazy from .effects import Learnt
lazy from .verdict import TYPICAL_GAIN, UNCLEAR, Verdict

RUNS_FOR_MODEL = 200  # on fewer, it has nothing sure to say
EDGE = 0.03  # of a range
LEAST_IMPORTANCE = 0.005  # of a parameter whose range is worth widening
LATE_SHARE = 0.15  # of the gain; if the second half of the run brought more, the search was still improving
RUNS_PER_NEIGHBOUR = 10  # a search with fewer has hardly begun
KEPT_SHARE, LEAST_RATIO = 0.5, 1.1  # a test disagrees if it keeps less than that of a training gain of at least this
LISTED = 12


def next_steps(
    problem: Problem, folder: Path, state: State, now: Snapshot, verdict: Verdict | None, learnt: Learnt | None
) -> list[str]:
    winner = state.incumbent
    if verdict and verdict.invalid[1] > verdict.invalid[0]:
        return ["Find out why the tuned configuration gave no quality in some test runs: see run.log."]
    if verdict and verdict.is_loss:
        return list(_on_instances(problem, now, verdict))
    steps = list(_on_ranges(problem, winner, learnt))
    if learnt and learnt.dead:
        names = ", ".join(learnt.dead[:LISTED]) + f" and {len(learnt.dead) - LISTED} more" * bool(learnt.dead[LISTED:])
        keep = " Keep the winner's values." * any(winner.values[n] != problem.start.values[n] for n in learnt.dead)
        steps.append(f"Drop these parameters, which made no measurable difference: {names}.{keep}")
    return [*steps, _on_time(problem, folder, state, now), *_on_instances(problem, now, verdict)]


def _on_ranges(problem: Problem, winner: Config, learnt: Learnt | None) -> Iterator[str]:
    for name, value in winner.active.items():
        matters = learnt.importance[name] >= LEAST_IMPORTANCE if learnt else value != problem.start.values[name]
        if matters and (side := _edge(problem.space.parameters[name], value)):
            yield f"Widen the range of {name} {side}ward: the winner's {value} is at its edge."


def _edge(parameter: Parameter, value: str) -> str:
    """`up` or `down` if the value is at that end of a domain of numbers, which does not look like a natural limit."""
    numbers = sorted(map(number, parameter.values))
    if len(numbers) < 3 or any(map(math.isnan, numbers)):
        return ""
    low, high, span = numbers[0], numbers[-1], parameter.span
    if not (span or parameter.ordered) and numbers in ([0, 1, 2], [0, 1, 2, 3], [1, 2, 3]):  # likely codes for modes
        return ""
    position = span.position(number(value)) if span else numbers.index(number(value)) / (len(numbers) - 1)
    if position <= EDGE and low != 0 and not (low == 1 and all(each.is_integer() for each in numbers)):
        return "down"
    return "up" if position >= 1 - EDGE and not (high == 1 and low >= 0) else ""


def _on_time(problem: Problem, folder: Path, state: State, now: Snapshot) -> str:
    scenario, start, winner = problem.scenario, problem.start, state.incumbent
    how = "resume with --add-time" if scenario.tuner_timeout else "resume with a higher budget in --set"
    if state.exhausted:
        return "Do not add time: the search has run out of configurations to try."
    rows = [row for row in checkpoint.read_trajectory(folder) if row.repeat == 0]
    neighbours = sum(len(problem.space.parameters[name].values) - 1 for name in start.active)
    if now.runs < RUNS_PER_NEIGHBOUR * neighbours:
        return f"Add time ({how}): {count(now.runs, 'run')} are few for a space of this size."
    if winner == start:
        if any(row.config_id != start.id for row in rows):
            return f"Add time ({how}): some configurations looked better than the default, but on too few runs."
        return "More time is unlikely to help: nothing came close to replacing the default. Try other parameters."
    midway = [start.id, *(row.config_id for row in rows if row.elapsed <= now.elapsed / 2)][-1]
    found = standings(problem, folder, winner.id, {start.id, midway, winner.id})
    is_ratio = scenario.objective_name.endswith("runtime")
    first, half, last = (
        math.nan if name not in found else math.log(found[name].cost + 1e-9) if is_ratio else found[name].cost
        for name in (start.id, midway, winner.id)
    )
    if midway == winner.id or half - last < LATE_SHARE * (first - last):
        return "More time is unlikely to help much: nearly all of the gain came in the first half of the run."
    return f"Add time ({how}): the search was still improving in the second half of the run."


def _on_instances(problem: Problem, now: Snapshot, verdict: Verdict | None) -> Iterator[str]:
    if now.is_start:
        return
    if verdict is None:
        yield "Test on held-out instances before you quote a gain: `test --instances FILE`."
    elif verdict.is_loss or _disagree(problem, now, verdict):
        yield (
            "Add training instances like the held-out ones, and tune again: training and test disagree, "
            f"so the gain on the {count(len(problem.train.names), 'training instance')} does not carry over."
        )
    elif verdict.claim == TYPICAL_GAIN:
        yield f"Test on more instances if you want to claim a gain in the {verdict.objective} too."
    elif verdict.claim == UNCLEAR and not verdict.disagreements:
        yield "Test on more instances, or with `test --seeds N`: these are too few to show the gain."


def _disagree(problem: Problem, now: Snapshot, verdict: Verdict) -> bool:
    if now.matched_score is None or now.default_score is None:
        return False
    if verdict.is_runtime:
        training = math.log((now.default_score + 1e-9) / (now.matched_score + 1e-9))
        return training > math.log(LEAST_RATIO) and math.log(verdict.gain) < KEPT_SHARE * training
    training = (now.default_score - now.matched_score) * (-1 if problem.scenario.higher_is_better else 1)
    training /= now.matched_runs if problem.scenario.overall_obj == "solved" else 1
    return training > 0 and verdict.gain < KEPT_SHARE * training
