"""Tuning from Python."""

import os
import signal
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .analysis.ablation import AblationResult
from .commands.evaluations import run_ablation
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
    source.data["overall_obj"] = source.data.get("overall_obj") or "mean"  # as in RamParILS, also for a quality
    return _tune(source, keep=False).config


def ablate(directory: str | os.PathLike[str], runs: int = 100, max_runs: int = 2000) -> AblationResult:
    """Ranks the changes of a run's winner by what each is worth, as the command does."""
    if runs < 1 or max_runs < 3:
        raise InputError("ablate", "runs must be at least 1, and max_runs at least 3.")
    with _passing_signals_on():
        return run_ablation(Path(directory), (), runs, max_runs, embedded=True)


@contextmanager
def _passing_signals_on() -> Iterator[None]:
    try:
        yield
    except Interrupted as stop:
        signal.raise_signal(stop.signal)  # the caller's own handler; for Ctrl-C, a KeyboardInterrupt
        raise


def _source(scenario: ScenarioLike) -> Source:
    return from_mapping(scenario) if isinstance(scenario, Mapping) else from_file(Path(scenario))


def _tune(source: Source, *, keep: bool) -> Result:
    problem = read_problem(source)
    with _passing_signals_on():
        if keep or problem.scenario.out_dir:
            return drive(RunDirectory(default_directory(problem, Path(source.name))), Start(problem), embedded=True)
        # Slurm's workers must see the folder, and they do see the one that they run in.
        parent = problem.execdir if problem.scenario.slurm else None
        with tempfile.TemporaryDirectory(prefix="ramparils-", dir=parent, ignore_cleanup_errors=True) as folder:
            return replace(drive(RunDirectory(folder), Start(problem), embedded=True), out_dir=None)
