"""`check`: what was read, what a first run does, and what the budget will buy."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..backends.slurm.options import check_cluster, worker_options
from ..display.journal import Journal
from ..display.progress import Progress
from ..driver.loop import Driver
from ..errors import InputError, Interrupted
from ..history.comparison import Comparison
from ..history.objective import Objective
from ..records import CRASHED, SOLVED, Run, RunKey
from ..request import Request
from ..scenario.instances import training_pairs
from ..scenario.problem import Problem
from ..scenario.programs import wrapper_version
from ..search.evaluation import Evaluation
from ..search.want import Step, Want
from ..session import signals
from ..session.backend import make_backend
from ..space.model import Config, Space
from ..store.checkpoint import Checkpoint
from ..units import count, plain

TRIAL_CUTOFF = 10.0


@dataclass
class Findings:
    facts: dict[str, Any]
    lines: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def check(problem: Problem, *, run: bool, values: bool, slurm: bool) -> Findings:
    findings = _describe(problem)
    if slurm and not problem.scenario.slurm:
        raise InputError(problem.source.place(), "--slurm needs a `slurm` section in the scenario. Add one.")
    if run:
        findings.facts["version"] = version = wrapper_version(problem.scenario)
        findings.lines += [f"Version: {version}"] if version else []
        trial = _try_start(problem, findings, slurm=False)
        if slurm:
            trial = _try_start(problem, findings, slurm=True)
        if trial.outcome != CRASHED:
            findings.lines += _estimates(problem, trial)
            if values:
                _try_values(problem, findings, slurm=slurm)
    if problem.scenario.takes_floor and problem.scenario.quality_floor is None and problem.scenario.pruning:
        findings.lines.append("Capping cannot fire: a quality has no lower bound without quality_floor.")
    findings.facts |= {"ok": not findings.failures, "failures": findings.failures, "notes": problem.notes}
    return findings


def _describe(problem: Problem) -> Findings:
    space = problem.space
    grids = {name: list(parameter.values) for name, parameter in space.parameters.items() if parameter.span}
    facts = {
        "parameters": len(space.parameters),
        "conditional_parameters": len(space.conditions),
        "forbidden_clauses": len(space.forbidden),
        "active_at_default": len(space.default.active),
        "instances": len(problem.train.names),
        "test_instances": len(problem.test.names),
    }
    lines = [f"{name.replace('_', ' ').capitalize()}: {number}" for name, number in facts.items()]
    scenario, names = problem.scenario, {*problem.train.names, *problem.test.names}
    better = f"; a {'higher' if scenario.maximize else 'lower'} quality is better" * (scenario.run_obj == "quality")
    lines.append(f"Objective: {scenario.objective_name}{better}")
    if scenario.best_known_file:
        lines.append(f"Best known qualities: for {len(problem.best_known)} of {count(len(names), 'instance')}")
    if scenario.approach_choice.on_grid:
        lines += [f"Grid of {name}: {', '.join(grid)}" for name, grid in grids.items()]
    return Findings(facts | {"grids": grids}, lines + problem.notes)


def _request(problem: Problem, config: Config) -> Request:
    pair = training_pairs(problem.scenario, problem.train)[0]
    return Request(RunKey(config.id, *pair, min(problem.scenario.cutoff_time, TRIAL_CUTOFF)), config, None, "check")


def _try_start(problem: Problem, findings: Findings, *, slurm: bool) -> Run:
    request = _request(problem, problem.start)
    run, cause = _run_all(problem, [request], slurm=slurm)[request.key]
    command = problem.command_line(request.key, problem.start)
    parsed = {
        name: value
        for name, value in run._asdict().items()
        if name in ("status", "outcome", "runtime", "quality", "host")
    }
    findings.facts["slurm_trial" if slurm else "trial"] = {"command": command} | {
        name: None if isinstance(value, float) and not math.isfinite(value) else value for name, value in parsed.items()
    }
    findings.lines += [f"Trial on {run.host}, in {problem.execdir}:", f"  {command}"]
    quality = "" if math.isnan(run.quality) else f", quality {run.quality:g}"
    if cause:
        findings.failures.append(f"The trial on {run.host} crashed: {cause}{_missing_file(problem, run.instance)}")
    else:
        findings.lines.append(f"  status {run.status} ({run.outcome}), runtime {run.runtime:g}{quality}")
    return run


def _missing_file(problem: Problem, instance: str) -> str:
    """A hint if the instance's file is missing. It is no error, since an instance need not be a file."""
    if os.path.exists(problem.execdir / instance):
        return ""
    return f"\nThere is no file '{instance}'. If instances are files, list them by their paths from {problem.execdir}."


def _estimates(problem: Problem, trial: Run) -> Iterator[str]:
    scenario = problem.scenario
    if trial.outcome != SOLVED and not scenario.has_cutoff:
        yield f"The trial did not finish in {plain(trial.cutoff)} s. If the solver never ends, set cutoff_time."
        return
    if trial.outcome != SOLVED and trial.cutoff < scenario.cutoff_time:
        yield f"The trial's cutoff was {plain(trial.cutoff)} s, so the rest assumes runs of the full cutoff."
        trial = trial._replace(
            runtime=scenario.cutoff_time, wall_time=scenario.cutoff_time, cutoff=scenario.cutoff_time
        )
    runs = min(
        (scenario.tuner_timeout or math.inf) * scenario.slots / max(trial.wall_time, 1e-3),
        (scenario.cpu_budget or math.inf) / max(trial.solver_seconds, 1e-3),
        scenario.max_runs or math.inf,
    )
    neighbours = sum(len(problem.space.parameters[name].values) - 1 for name in problem.start.active)
    rounded = int(float(f"{runs:.2g}"))
    yield f"At that pace the budget buys about {count(rounded, 'run')}; the start has {neighbours:,} neighbours."
    if runs < 5 * neighbours:
        racing = "`approach: racing`, " * scenario.approach_choice.on_grid
        yield f"That is few. Raise the budget, or use {racing}fewer parameters or easier instances."
    worst = scenario.cutoff_time * Objective.of(scenario).penalty
    if not scenario.pruning:
        yield "Capping cannot fire: pruning is off."
    elif (
        scenario.run_obj == "runtime"
        and scenario.approach_choice.heeds_bound_multiplier
        and scenario.bound_multiplier * trial.runtime >= worst
    ):
        yield (
            "Capping by bound_multiplier cannot fire until the incumbent scores below "
            f"{worst / scenario.bound_multiplier:g}. Neighbours that cannot win are still capped."
        )


def _try_values(problem: Problem, findings: Findings, *, slurm: bool) -> None:
    trials: dict[Config, str] = {}
    untried = []
    for name, parameter in problem.space.parameters.items():
        for value in parameter.values:
            if config := _showing(problem.space, problem.start, name, value):
                trials.setdefault(config, f"{name}={value}")
            else:
                untried.append(f"{name}={value}")
    first = _request(problem, problem.start)
    requests = [first._replace(key=first.key._replace(config_id=c.id), config=c) for c in trials if c != problem.start]
    results = _run_all(problem, requests, slurm=slurm) if requests else {}
    for request in requests:
        if cause := results[request.key][1]:
            command = problem.command_line(request.key, request.config)
            findings.failures.append(f"{trials[request.config]}:\n  {command}\ncrashed: {cause}")
    crashed = sum(bool(cause) for _, cause in results.values())
    findings.lines.append(f"Tried {count(len(requests), 'other value')}. {crashed or 'None'} crashed.")
    findings.lines += [f"Forbidden or out of reach from the start: {', '.join(untried)}"] if untried else []


def _showing(space: Space, config: Config, name: str, value: str) -> Config | None:
    """The configuration with that value, and with the parents changed that it takes to make it active."""
    changes, todo = {name: value}, [name]
    for child in todo:
        for test in space.conditions.get(child, ()):
            for parent in sorted(test.names - changes.keys()):
                values = config.values | changes
                fitting = (v for v in (values[parent], *space.parameters[parent].values) if test(values | {parent: v}))
                changes[parent] = next(fitting, values[parent])
                todo.append(parent)
    changed = space.change(config, changes)
    return changed if name in changed.active and not space.forbids(changed) else None


class _TrialLog(Journal):
    """Keeps each trial's result, with the cause of a crash."""

    def __init__(self, problem: Problem, path: Path) -> None:
        super().__init__(problem, path)
        self.results: dict[RunKey, tuple[Run, str]] = {}

    def result(self, run: Run, config: Config | None, cause: str) -> None:
        self.results[run.key] = run, cause


def _run_all(problem: Problem, requests: list[Request], *, slurm: bool) -> dict[RunKey, tuple[Run, str]]:
    """Runs the trials through a real driver and worker, in a temporary folder."""
    section = problem.scenario.slurm if slurm else None
    section = section and section.model_copy(update={"workers": 1, "slots": min(section.slots, len(requests))})
    keys = {"slurm": section, "cutoff_time": requests[0].key.cutoff, "debug_log": None, "error_log": None}
    scenario = problem.scenario.model_copy(update=keys)
    trial = replace(problem, scenario=scenario)
    with ExitStack() as stack:
        caught = stack.enter_context(signals.catching(survive_hangup=False))
        parent = Path.cwd() if slurm else None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ramparils-check-", dir=parent)))
        if section:
            check_cluster(problem, folder, worker_options(problem.scenario, section))
        log = stack.enter_context(_TrialLog(trial, folder / "run.log"))
        backend = make_backend(scenario, folder, folder.name, Progress(quiet=True).print)
        driver = Driver(trial, stack.enter_context(closing(Checkpoint(folder, problem.space))), backend, log)
        driver.monitor.is_attended = True
        stack.callback(driver.close, dismiss=True)

        def plan(_: Comparison) -> Step[None]:
            while waiting := [request for request in requests if request.key not in log.results]:
                yield Want(waiting, lambda _: True)

        def watch() -> None:
            if caught:
                raise Interrupted("Stopped.", caught[0])

        driver.evaluate(lambda _: Evaluation(trial, [], [], plan), watch)
        return dict(log.results)
