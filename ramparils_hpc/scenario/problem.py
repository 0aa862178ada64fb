"""A scenario with all of its files read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError
from ..space import parse
from ..space.clauses import declared, member
from ..space.model import Config, Space
from ..textfile import read_text
from ..worker.protocol import Target
from .instances import read_instances
from .programs import check_program
from .schema import Scenario
from .source import Source, from_file
from .validate import validate


@dataclass(frozen=True)
class Problem:
    scenario: Scenario
    space: Space
    space_text: str
    start: Config
    instances: list[str]
    test_instances: list[str]
    source: Source = field(repr=False)
    notes: list[str] = field(default_factory=list)

    @property
    def execdir(self) -> Path:
        return Path(self.scenario.execdir or "")

    @property
    def target(self) -> Target:
        keys = self.scenario
        quality = keys.run_obj == "quality"
        return Target(keys.algo, str(self.execdir), quality, keys.solved_statuses, keys.grace, keys.memory_limit)


def read_problem(source: Source) -> Problem:
    scenario, notes = validate(source)
    execdir = find_execdir(scenario, source)
    beside = source.folder / scenario.paramfile
    if not scenario.execdir and beside.exists() and not beside.samefile(execdir / scenario.paramfile):
        notes.append(f"{scenario.paramfile} is taken from the current folder. For the scenario's own, set execdir.")
    scenario = scenario.model_copy(update={"execdir": str(execdir)})
    check_program(scenario.algo, execdir, source.place("algo"), elsewhere=scenario.slurm is not None)

    paramfile = locate(scenario.paramfile, execdir)
    text = read_text(paramfile, source.place("paramfile"), parse.MAX_MEGABYTES)
    space = parse.parse_space(text, paramfile)

    listed = scenario.instances or []
    if scenario.instance_file:
        listed = read_instances(locate(scenario.instance_file, execdir), source.place("instance_file"))
    if not listed:
        raise InputError(source.place("instances"), "no instance is listed. Add at least one.")
    instances = list(dict.fromkeys(listed))
    if len(instances) < len(listed):
        notes.append(f"{len(listed) - len(instances)} repeated lines of the instance list count once.")
    start = _start(scenario, source, space, execdir)
    return Problem(scenario, space, text, start, instances, read_test_instances(scenario, source), source, notes)


def read_test_instances(scenario: Scenario, source: Source) -> list[str]:
    if not scenario.test_instance_file:
        return []
    path = locate(scenario.test_instance_file, Path(scenario.execdir or ""))
    return list(dict.fromkeys(read_instances(path, source.place("test_instance_file"))))


def locate(name: str, execdir: Path) -> Path:
    """The path, as short as it can be for messages."""
    path = execdir / os.path.expanduser(name)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def find_execdir(scenario: Scenario, source: Source) -> Path:
    landmark = os.path.expanduser(scenario.execdir or scenario.paramfile)
    base = Path.cwd() if os.path.exists(landmark) else source.folder
    if not scenario.execdir:
        return base
    if not os.path.isdir(base / landmark):
        raise InputError(source.place("execdir"), f"there is no folder {base / landmark}. Correct execdir.")
    return Path(os.path.abspath(base / landmark))


def _start(scenario: Scenario, source: Source, space: Space, execdir: Path) -> Config:
    values: Mapping[str, object] = scenario.initial_config or {}
    prefix: tuple[str, ...] = ("initial_config",)
    if scenario.initial_config_file:
        source = from_file(locate(scenario.initial_config_file, execdir), source.place("initial_config_file"))
        values, prefix = source.data, ()
    chosen = {}
    for name, value in values.items():
        place = source.place(*prefix, name)
        chosen[name] = member(str(value), declared(name, space.parameters, place), place)
    start = space.config(chosen)
    if clause := space.forbids(start):
        remedy = f"the starting values at {source.place(*prefix)}" if chosen else "a default, or set initial_config"
        raise InputError(clause, f"this clause forbids the starting configuration. Change {remedy}.")
    return start
