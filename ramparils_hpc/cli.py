"""The command. Its imports are lazy, so that `--help` is quick."""

import errno
import json
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from .errors import Interrupted, TuningError
lazy from .backends.slurm.driver_job import was_restarted
lazy from .commands import evaluations, exchange, remote, submission
lazy from .commands.check import check as check_problem
lazy from .commands.starters import write_example, write_starter
lazy from .report.page import write_report
lazy from .scenario.problem import Problem, from_file, read_problem
lazy from .session.intake import Resume, Start, default_directory
lazy from .session.result import Result, as_yaml
lazy from .session.session import drive
lazy from .store.directory import RunDirectory


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TuningError as error:
            _tell(str(error) if isinstance(error, Interrupted) else f"error: {error}")
            sys.exit(error.exit_status)
        except KeyboardInterrupt:
            sys.exit(130)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            _give_up_stdout()
            _tell(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.")
            sys.exit(1)


def _give_up_stdout() -> None:
    """Abandons a broken stdout, or Python would flush it once more as it exits and print a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _tell(text: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        click.echo(text, err=True)


_FILE = click.Path(path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_directory = click.argument("directory", metavar="DIR", type=_FILE)
_out = click.option("--out", type=_FOLDER, metavar="DIR", help="The run directory. Default: runs/<scenario's name>.")
_set = click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a key: slurm.workers=8.")
_local = click.option("--local", is_flag=True, help="Run on this machine, whatever the slurm section says.")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_add_time = click.option("--add-time", metavar="TIME", help="Add to tuner_timeout, as in 4h.")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="ramparils-hpc")
def main() -> None:
    """Tune a solver's parameters, on this machine or on a Slurm cluster."""


def _read(scenario: Path, overrides: tuple[str, ...]) -> Problem:
    return read_problem(from_file(scenario).set(overrides))


def _start(scenario: Path, out: Path | None, overrides: tuple[str, ...]) -> tuple[RunDirectory, Start]:
    problem = _read(scenario, overrides)
    return RunDirectory(out or default_directory(problem, scenario)), Start(problem)


def _with_local(overrides: tuple[str, ...], local: bool) -> tuple[str, ...]:
    return (*overrides, "slurm=null") if local else overrides


def _print_result(result: Result) -> None:
    _tell(f"\n{result.summary}\n")
    mode = os.fstat(1).st_mode if sys.stdout else 0
    try:
        if sys.stdout is None:
            raise OSError(errno.EBADF, "it is closed")
        click.echo(as_yaml(result.values), nl=False)
    except OSError as error:
        _give_up_stdout()
        if error.errno != errno.EIO or stat.S_ISREG(mode):  # a terminal that was closed is no failure
            kept = Path(result.out_dir or "", "incumbent.yaml")
            raise TuningError(f"cannot write the result to stdout: {error.strerror}. It is in {kept}.") from None


@main.command()
@click.argument("scenario", type=_FILE)
@_out
@_set
@_local
def run(scenario: Path, out: Path | None, overrides: tuple[str, ...], local: bool) -> None:
    """Tune, and print the best configuration as YAML. Run again, it resumes."""
    _print_result(drive(*_start(scenario, out, _with_local(overrides, local))))


@main.command()
@_directory
@_add_time
@_set
@_local
@click.option("--same-results", is_flag=True, help="Accept a changed wrapper or instance file.")
def resume(directory: Path, add_time: str | None, overrides: tuple[str, ...], local: bool, same_results: bool) -> None:
    """Continue a run from its CSVs."""
    add_time = None if was_restarted() else add_time  # a requeued job runs its command line again
    _print_result(drive(RunDirectory(directory), Resume(_with_local(overrides, local), add_time, same_results)))


@main.command()
@click.argument("target", metavar="SCENARIO-or-DIR", type=_FILE)
@_out
@_set
@_add_time
@click.option("--dry-run", is_flag=True, help="Print the scripts and the most that the run can cost.")
def submit(target: Path, out: Path | None, overrides: tuple[str, ...], add_time: str | None, dry_run: bool) -> None:
    """Send the driver to sbatch, and print its job id."""
    if out if target.is_dir() else add_time:
        raise click.UsageError("--out goes with a scenario, and --add-time with a run directory.")
    job = (RunDirectory(target), Resume(overrides, add_time)) if target.is_dir() else _start(target, out, overrides)
    click.echo(submission.dry_run(*job) if dry_run else submission.submit(*job))


@main.command()
@_directory
@_json
@click.option("--watch", is_flag=True, help="Keep showing it until the run ends.")
def status(directory: Path, as_json: bool, watch: bool) -> None:
    """Show a live or finished run, from any node."""
    if watch:
        remote.watch(RunDirectory(directory), as_json=as_json)
    else:
        now = next(remote.observe(RunDirectory(directory)))
        click.echo(now.to_json() if as_json else remote.describe(now))


@main.command()
@_directory
def stop(directory: Path) -> None:
    """End a run and its jobs cleanly, from any node. It can be resumed."""
    _tell(remote.stop(RunDirectory(directory)))


@main.command()
@_directory
@click.option("--instances", type=_FILE, help="Held-out instances, in place of the scenario's test_instance_file.")
@click.option("--seeds", type=click.IntRange(1, 1000), metavar="N", help="Runs on each instance.")
@click.option("--config", "configs", type=_FILE, multiple=True, metavar="FILE", help="Also test these configurations.")
@_set
@_local
@_json
def test(
    directory: Path,
    instances: Path | None,
    seeds: int | None,
    configs: tuple[Path, ...],
    overrides: tuple[str, ...],
    local: bool,
    as_json: bool,
) -> None:
    """Compare the winner with the default on held-out instances."""
    overrides = (*overrides, f"test_seeds={seeds}") if seeds else overrides
    click.echo(evaluations.test(directory, _with_local(overrides, local), instances, configs, as_json=as_json))


@main.command()
@_directory
@click.option("--runs", type=click.IntRange(1), default=100, show_default=True, help="Training runs for each step.")
@click.option("--max-runs", type=click.IntRange(3), default=2000, show_default=True, help="The budget, in solver runs.")
@_set
@_local
@_json
def ablate(directory: Path, runs: int, max_runs: int, overrides: tuple[str, ...], local: bool, as_json: bool) -> None:
    """Rank the winner's changes by what each is worth."""
    click.echo(evaluations.ablate(directory, _with_local(overrides, local), runs, max_runs, as_json=as_json))


@main.command()
@click.argument("directories", metavar="DIR...", type=_FOLDER, nargs=-1, required=True)
def report(directories: tuple[Path, ...]) -> None:
    """Write an HTML report into the first directory, and print its path."""
    click.echo(write_report([RunDirectory(directory) for directory in directories]))


@main.command()
@click.argument("name")
@click.argument("directory", metavar="[DIR]", type=_FOLDER, required=False)
def example(name: str, directory: Path | None) -> None:
    """Write a runnable example: highs, minisat or tsp."""
    _tell(write_example(name, directory or Path(name)))


@main.command()
@click.argument("directory", metavar="[DIR]", type=_FOLDER, default=".")
def init(directory: Path) -> None:
    """Write a commented scenario, parameter file and wrapper to start from."""
    _tell(write_starter(directory))


@main.command()
@click.argument("scenario", type=_FILE)
@_set
@_json
@click.option("--no-run", is_flag=True, help="Only read the files.")
@click.option("--values", is_flag=True, help="Also try each parameter value once.")
@click.option("--slurm", is_flag=True, help="Repeat the trial on a compute node.")
def check(scenario: Path, overrides: tuple[str, ...], as_json: bool, no_run: bool, values: bool, slurm: bool) -> None:
    """Validate a scenario, try the solver, and say what the budget buys."""
    findings = check_problem(_read(scenario, overrides), run=not no_run, values=values, slurm=slurm)
    click.echo(json.dumps(findings.facts, indent=2) if as_json else "\n".join(findings.lines))
    if findings.failures:
        raise TuningError("\n\n".join(findings.failures))


@main.command("import-cache")
@click.argument("file", type=_FILE)
@click.argument("scenario", type=_FILE)
@_set
def import_cache(file: Path, scenario: Path, overrides: tuple[str, ...]) -> None:
    """Copy the results in a RamParILS cache into the scenario's cache_db."""
    _tell(exchange.import_cache(file, _read(scenario, overrides)))


@main.command()
@_directory
@click.option("--out", "--out-dir", type=_FOLDER, default="solverpy_db", show_default=True, help="Where to write.")
@click.option("--json", "as_json", is_flag=True, help="Write configurations as JSON.")
def export(directory: Path, out: Path, as_json: bool) -> None:
    """Write a run's results in RamParILS's layout: solved, status, confs and runhashes."""
    _tell(exchange.export(RunDirectory(directory), out, as_json=as_json))
