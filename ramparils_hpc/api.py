"""Tuning from Python."""

import os
import signal
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from .errors import InputError, Interrupted
from .scenario.problem import from_file, read_problem
from .scenario.source import Source, from_mapping
from .session.intake import Start, default_directory
from .session.result import Result
from .session.session import drive
from .store.directory import RunDirectory

ScenarioLike = Mapping[str, object] | str | os.PathLike[str]


def tune(scenario: ScenarioLike) -> Result:
    """Tunes a scenario, given as a file or as a mapping of its keys.

    A file is run as the command runs it. A mapping leaves no files unless it sets `out_dir`.
    Raises InputError for bad input, and TuningError for any other failure.
    """
    return _tune(_source(scenario), keep=not isinstance(scenario, Mapping))


def specialize(strategy: Mapping[str, str], scenario: ScenarioLike) -> dict[str, str]:
    """Tunes from `strategy`, and returns the best configuration's active parameters. A drop-in for RamParILS's."""
    if not isinstance(strategy, Mapping):
        raise InputError("strategy", "this must be a dict of parameter values. For a file, use initial_config_file.")
    source = _source(scenario)
    source.data.pop("initial_config_file", None)
    source.data["initial_config"] = {name: str(value) for name, value in strategy.items()}
    source.places = {path: at for path, at in source.places.items() if path[:1] != ("initial_config",)}
    source.places["initial_config",] = "strategy"
    return _tune(source, keep=False).config


def _source(scenario: ScenarioLike) -> Source:
    return from_mapping(scenario) if isinstance(scenario, Mapping) else from_file(Path(scenario))


def _tune(source: Source, *, keep: bool) -> Result:
    problem = read_problem(source)
    try:
        if keep or problem.scenario.out_dir:
            return drive(RunDirectory(default_directory(problem, Path(source.name))), Start(problem), embedded=True)
        # Slurm's workers must see the folder, and they do see the one that they run in.
        parent = problem.execdir if problem.scenario.slurm else None
        with tempfile.TemporaryDirectory(prefix="ramparils-", dir=parent, ignore_cleanup_errors=True) as folder:
            return replace(drive(RunDirectory(folder), Start(problem), embedded=True), out_dir=None)
    except Interrupted as stop:
        signal.raise_signal(stop.signal)  # the caller's own handler; for Ctrl-C, a KeyboardInterrupt
        raise
