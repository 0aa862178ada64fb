"""A scenario with all of its files read."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..errors import InputError
from ..records import RunKey
from ..space import parse
from ..space.clauses import declared, member
from ..space.model import Config, Space
from ..target.command import Command
from ..target.target import Target
from ..textfile import read_text
from .best_known import read_best_known
from .classic import is_classic, parse_classic
from .features import read_features
from .instances import Instances, locate, read_instances, with_known_names
from .programs import check_dependencies, check_program
from .schema import Scenario
from .source import MAX_MEGABYTES, KeyPath, Source, parse_yaml
from .tables import Table, of_instances
from .validate import validate


@dataclass(frozen=True)
class Problem:
    scenario: Scenario
    space: Space
    space_text: str
    start: Config
    train: Instances
    test: Instances
    source: Source = field(repr=False)
    features: Table = field(default_factory=dict, repr=False)
    best_known_rows: dict[str, float] = field(default_factory=dict, repr=False)  # as the file names the instances

    @property
    def execdir(self) -> Path:
        return Path(self.scenario.execdir or "")

    @property
    def notes(self) -> list[str]:
        return self.source.notes

    @cached_property
    def info(self) -> dict[str, str]:
        return self.test.info | self.train.info

    @cached_property
    def expected(self) -> dict[str, bool]:
        """Whether an instance is satisfiable, where its line in the list says so."""
        return self.test.expected | self.train.expected

    @cached_property
    def best_known(self) -> dict[str, float]:
        """The best known quality of each instance that has one."""
        return of_instances(self.best_known_rows, [*self.train.names, *self.test.names]) if self.best_known_rows else {}

    @cached_property
    def target(self) -> Target:
        keys = self.scenario
        command = (
            Command(keys.command, *(getattr(keys, name) for name in Command._fields[1:])) if keys.command else None
        )
        quality, depends_on = keys.run_obj == "quality", tuple(keys.depends_on)
        limits = keys.grace, keys.memory_limit, keys.protocol, keys.cutoff_length, keys.clock, keys.run_cpus
        anytime = keys.maximize, keys.anytime, keys.quality_pattern if quality and keys.anytime else None
        return Target(
            keys.algo, str(self.execdir), quality, keys.solved_statuses, *limits, depends_on, *anytime, command
        )

    def command_line(self, key: RunKey, config: Config) -> str:
        return self.target.command_line(key, self.info.get(key.instance, ""), config.active)


def from_file(path: Path) -> Source:
    """A scenario in YAML, or a classic one."""
    if os.path.isdir(path):
        raise InputError(path, "this is a folder. Name a scenario file, or use `resume` for a run directory.")
    text = read_text(path, path, MAX_MEGABYTES)
    if is_classic(text):
        return parse_classic(text, path)
    return replace(parse_yaml(text, str(path)), folder=path.absolute().parent)


def read_problem(source: Source) -> Problem:
    scenario = validate(source)
    execdir = find_execdir(scenario, source)
    beside = source.folder / scenario.paramfile
    if not scenario.execdir and os.path.exists(beside) and not beside.samefile(execdir / scenario.paramfile):
        if not source.classic:
            raise InputError(
                source.place("paramfile"),
                f"there is a {scenario.paramfile} both in the current folder and beside the scenario. Say where paths "
                f"start: --set execdir=. or --set execdir={shlex.quote(os.path.relpath(source.folder))}",
            )
        source.notes.append(f"{scenario.paramfile} is taken from the current folder, as in ParamILS and SMAC.")
    scenario = scenario.model_copy(update={"execdir": str(execdir)})

    paramfile = locate(scenario.paramfile, execdir)
    text = read_text(paramfile, source.place("paramfile"), parse.MAX_MEGABYTES)
    space = parse.parse_space(text, paramfile, scenario.grid_points)
    for name, form in scenario.param_formats.items():
        parameter = declared(name, space.parameters, source.place("param_formats", name))
        for value in form if isinstance(form, dict) else ():
            member(value, parameter, source.place("param_formats", name, value))

    train = read_instances(scenario, source)
    test = with_known_names(read_instances(scenario, source, "test_"), train.names, execdir)
    if scenario.command and "{instance}" not in scenario.command and len(train.names) > 1:
        raise InputError(source.place("command"), "the solver would never see an instance. Add {instance} to command.")
    start = _start(scenario, source, space, execdir)
    check_program(scenario, source.place("command" if scenario.command else "algo"))
    check_dependencies(scenario, source.place("depends_on"))
    features = read_features(scenario, source, train.names)
    best_known = read_best_known(scenario, source, [*train.names, *test.names])
    return Problem(scenario, space, text, start, train, test, source, features, best_known)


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
        path = locate(scenario.initial_config_file, execdir)
        source = parse_yaml(read_text(path, source.place("initial_config_file"), MAX_MEGABYTES), str(path))
        values, prefix = source.data, ()
    start = read_config(values, space, source, prefix)
    if clause := space.forbids(start):
        remedy = f"the starting values at {source.place(*prefix)}" if values else "a default, or set initial_config"
        raise InputError(clause, f"this clause forbids the starting configuration. Change {remedy}.")
    return start


def read_config(values: Mapping[str, object], space: Space, source: Source, prefix: KeyPath = ()) -> Config:
    """The configuration that a user has written at `prefix` in the source. Missing values are the defaults."""
    chosen = {}
    for name, value in values.items():
        place = source.place(*prefix, name)
        chosen[name] = member(str(value), declared(name, space.parameters, place), place)
    return space.config(chosen)
