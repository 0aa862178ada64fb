"""From a command's arguments to a run directory whose frozen problem is the one to work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError
from ..records import SOLVED
from ..scenario.instances import locate
from ..scenario.problem import Problem
from ..search.state import BROKEN, DONE
from ..store import checkpoint
from ..store.csvlog import last_rows
from ..store.directory import STATUS, RunDirectory
from ..store.status import FAILED, Snapshot
from ..units import seconds


def default_directory(problem: Problem, scenario_file: Path) -> Path:
    out_dir = problem.scenario.out_dir
    return locate(out_dir, problem.execdir) if out_dir else Path("runs", scenario_file.stem)


def _only_crashed(directory: RunDirectory) -> bool:
    rows = last_rows(directory.path / checkpoint.STATE, "repeat")
    return directory.exists and any(row.get("stage") == BROKEN for row in rows)


@dataclass(frozen=True)
class Start:
    """`run`: a new run, or the same one again."""

    problem: Problem

    def preview(self, directory: RunDirectory) -> Problem:
        return self._continued(directory) or self.problem

    def apply(self, directory: RunDirectory) -> Problem:
        problem = self._continued(directory)
        if problem is None and directory.exists:
            directory.set_aside()
        directory.save(problem or self.problem, given=self.problem.scenario)
        return problem or self.problem

    def _continued(self, directory: RunDirectory) -> Problem | None:
        """The problem of the run that is to go on.

        None to start afresh, as a run without any result may once the user has changed something.
        """
        if not directory.exists or _only_crashed(directory):
            return None
        try:
            return directory.reconcile(self.problem)
        except InputError:
            now = Snapshot.read(directory.path / STATUS)
            if now.state == FAILED and now.stage == DONE and not now.outcomes.get(SOLVED):
                return None
            raise


@dataclass(frozen=True)
class Resume:
    overrides: Sequence[str] = ()
    add_time: str | None = None
    same_results: bool = False

    def preview(self, directory: RunDirectory) -> Problem:
        problem = directory.problem(self.overrides, same_results=self.same_results)
        if not (self.same_results or _only_crashed(directory)):
            directory.check_files(problem)
        if self.add_time is None:
            return problem
        try:
            extra = seconds(self.add_time)
        except ValueError as error:
            raise InputError("--add-time", f"{error}.") from None
        now, limit = Snapshot.read(directory.path / STATUS), problem.scenario.tuner_timeout
        if not 0 < extra < 1e10:
            raise InputError("--add-time", "give a positive time, such as 4h.")
        for name, used in (("max_runs", now.runs), ("cpu_budget", now.solver_seconds)):
            if used >= (getattr(problem.scenario, name) or float("inf")):
                raise InputError("--add-time", f"it is {name} that has run out. Raise it: --set {name}=NUMBER")
        total = max(limit or 0, round(now.elapsed)) + extra
        return replace(problem, scenario=problem.scenario.model_copy(update={"tuner_timeout": total}))

    def apply(self, directory: RunDirectory) -> Problem:
        problem = self.preview(directory)
        if _only_crashed(directory):
            directory.set_aside()
        directory.save(problem, same_results=self.same_results)
        return problem
