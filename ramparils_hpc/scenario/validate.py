"""Turns raw keys into a Scenario, or into a message that names the place and the remedy."""

import re
from typing import Any

from pydantic import ValidationError
lazy from pydantic_core import ErrorDetails

from ..choices import OVERALL
from ..errors import InputError, suggest
from ..target.command import PLACEHOLDER, words
from ..target.target import NO_CUTOFF
from ..units import clock
from .schema import ILS_KEYS, DriverJob, Scenario, Section, Slurm
from .source import Source

# Slurm counts a worker's time from before its set-up lines and Python have run.
WORKER_START_TIME = 15.0
_SECTIONS: dict[tuple[str | int, ...], type[Section]] = {
    (): Scenario,
    ("slurm",): Slurm,
    ("slurm", "driver"): DriverJob,
}
_PLACEHOLDERS = ("params", "instance", "seed", "cutoff")
_NULLS = (None, "", "~", "null", "Null", "NULL")
_RETIRED = ("future_telling", "future_telling_checkpoint", "future_telling_cores", "future_telling_tolerance")


def validate(source: Source) -> Scenario:
    data = _without_nulls(source.data, ())
    if isinstance(data.get("instances"), str) and "instance_file" not in data:
        data["instance_file"] = data.pop("instances")
        source.places["instance_file",] = source.place("instances")
    if source.data.get("slurm") == "":
        data["slurm"] = {}
    if "{seed}" in str(data.get("command")):
        data.setdefault("deterministic", False)
    if data.keys() & ILS_KEYS:
        data.setdefault("approach", "focused")
    _complete_objective(data)
    retired = [name for name in _RETIRED if data.pop(name, None) is not None]
    try:
        scenario = Scenario.model_validate(data)
    except ValidationError as failure:
        # A misspelt key also shows up as a missing one; the spelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError(source.place(*error["loc"]), _explain(error)) from None
    _check_together(scenario, source)
    _check_objective(scenario, source)
    if scenario.quality_pattern and "run_obj" not in data:
        remedy = "To tune the quality, add `run_obj: quality`, or `maximize: true`."
        source.notes.append(f"{source.place('quality_pattern')}: the runtime is tuned. {remedy}")
    source.notes += [
        f"{source.place(name)}: future_telling is ignored; see `approach: racing`." for name in retired[:1]
    ]
    return scenario


def _complete_objective(data: dict[str, Any]) -> None:
    """Fills in the keys that follow from those of the objective that are set."""
    overall, *switches = (str(data.get(name, "")).strip().lower() for name in ("overall_obj", "maximize", "anytime"))
    if overall in OVERALL:
        data.setdefault("run_obj", OVERALL[overall].run_obj)
    if {"true", "yes", "on", "1"} & set(switches) or "best_known_file" in data:
        data.setdefault("run_obj", "quality")
    if overall == "area":
        data["anytime"] = True
    if str(data.get("run_obj")).strip().lower() == "quality":
        data.setdefault("overall_obj", "relative")
        data.setdefault("cutoff_time", NO_CUTOFF)


def _without_nulls(data: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    known = _SECTIONS[path].model_fields
    return {
        name: _without_nulls(value, (*path, name)) if (*path, name) in _SECTIONS and isinstance(value, dict) else value
        for name, value in data.items()
        if value not in _NULLS or name not in known
    }


def _explain(error: ErrorDetails) -> str:
    path, kind, value = error["loc"], error["type"], error["input"]
    name = ".".join(part for part in path if isinstance(part, str) and "[" not in part and part not in ("bool", "str"))
    if kind == "extra_forbidden":
        homes = [
            ".".join(map(str, home)) or "the top level" for home, s in _SECTIONS.items() if path[-1] in s.model_fields
        ]
        remedy = (
            f"It belongs under {homes[0]}."
            if homes
            else suggest(str(path[-1]), _SECTIONS[path[:-1]].model_fields, "docs/scenario.md lists the keys.")
        )
        return f"unknown key '{name}'. {remedy}"
    if kind == "missing":
        return f"the key '{name}' is missing. Add it. {Scenario.model_fields[name].description}"
    if kind == "literal_error":
        return f"{name}: '{value}' is unknown. " + suggest(str(value), re.findall("'(.*?)'", error["ctx"]["expected"]))
    if kind == "unknown_choice":
        return f"{name}: '{value}' is unknown. {error['msg']}"
    if kind == "value_error":
        return f"{name}: {error['ctx']['error']}."
    if kind in ("model_type", "dict_type"):
        return f"{name} takes indented `key: value` lines, not '{value}'."
    wanted = "be true or false" if kind.startswith("bool") else error["msg"].partition("should ")[2].partition(",")[0]
    return f"{name} should {wanted}, not '{str(value)[:100]}'."


def _check_together(scenario: Scenario, source: Source) -> None:
    def refuse(problem: str, *path: str) -> InputError:
        return InputError(source.place(*path), problem)

    if bool(scenario.algo) == bool(scenario.command):
        raise refuse(
            "give exactly one of the keys 'algo', for a wrapper, and 'command', for a solver itself.", "command"
        )
    for word in words(scenario.command):
        if word in ("<", ">", ">>", "|", "&&", ";", "2>&1") or ("{params}" in word and word != "{params}"):
            raise refuse(f"command is not run by a shell, so '{word}' will not do. Put it in a script.", "command")
        for name in set(PLACEHOLDER.findall(word)) - set(_PLACEHOLDERS):
            raise refuse(f"{{{name}}} is unknown. {suggest(name, _PLACEHOLDERS)}", "command")
    if scenario.command and "{params}" not in scenario.command:
        raise refuse("the solver would never see the parameters. Add {params} to command.", "command")
    if scenario.command and scenario.run_obj == "quality" and not scenario.quality_pattern:
        raise refuse("the quality has to be read from the output. Add quality_pattern.", "run_obj")
    if scenario.algo and scenario.clock != "auto":
        raise refuse("a wrapper reports its own runtime. Remove clock, or use `command`.", "clock")
    if "{value}" not in scenario.param_format:
        raise refuse("the solver would never see a value. Add {value} to param_format.", "param_format")
    if [scenario.instance_file, scenario.instances, scenario.instance_seed_file].count(None) != 2:
        problem = "give the training instances by exactly one of instance_file, instances and instance_seed_file."
        raise refuse(problem, "instances")
    if scenario.initial_config is not None and scenario.initial_config_file:
        raise refuse("give only one of initial_config and initial_config_file.", "initial_config_file")
    if not (scenario.tuner_timeout or scenario.cpu_budget or scenario.max_runs):
        raise refuse("there is no budget. Add tuner_timeout, cpu_budget or max_runs.")
    needed = scenario.wall_limit + WORKER_START_TIME
    if scenario.has_cutoff and scenario.slurm and scenario.slurm.time and scenario.slurm.time < needed:
        problem = f"a worker's time of {clock(scenario.slurm.time)} is too short to start and finish one run."
        raise refuse(
            f"{problem} Raise it to {clock(needed + 0.5)} or more; a plain number is seconds.", "slurm", "time"
        )


def _check_objective(scenario: Scenario, source: Source) -> None:
    def refuse(problem: str, name: str) -> InputError:
        return InputError(source.place(name), problem)

    overall, is_quality = scenario.overall_obj, scenario.run_obj == "quality"
    if is_quality and overall.startswith("par"):
        raise refuse("a timeout penalty applies to runtimes only. With quality, use relative or mean.", "overall_obj")
    if overall in OVERALL and OVERALL[overall].run_obj != scenario.run_obj:
        raise refuse(f"{overall} goes with `run_obj: {OVERALL[overall].run_obj}`. Change one of them.", "overall_obj")
    for name in ("maximize", "best_known_file"):
        if getattr(scenario, name) and not is_quality:
            raise refuse(f"{name} is for a quality. Remove it, or set `run_obj: quality`.", name)
    if overall == "area" and not scenario.quality_pattern:
        raise refuse("area needs the qualities that the solver prints as it goes. Add quality_pattern.", "overall_obj")
    if not scenario.has_cutoff and (overall == "area" or "{cutoff}" in scenario.command):
        user = "overall_obj" if overall == "area" else "command"
        raise refuse(f"this {user} needs a cutoff. Add cutoff_time.", user)
    if scenario.quality_floor is not None and not scenario.takes_floor:
        only = "It serves only a minimised mean or median."
        source.notes.append(f"{source.place('quality_floor')}: quality_floor has no effect here. {only}")
