"""All that the report knows of one run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import yaml

from ..analysis import advice
from ..analysis.ablation import AblationResult
from ..analysis.convergence import Standing, standings
from ..analysis.effects import Learnt, learn
from ..analysis.frames import Frames, load
from ..analysis.paired import Finished, Paired
from ..analysis.states import last_states
from ..analysis.verdict import Verdict, compare, ratio_in_words
from ..display import wording
from ..records import CHARGED, CRASHED, SOLVED, UNSOLVED
from ..scenario.instances import held_out_pairs
from ..scenario.problem import Problem
from ..search.ablation import changes_of
from ..search.state import DONE, State
from ..space.model import Config
from ..store.checkpoint import read_runs
from ..store.directory import STATUS, RunDirectory
from ..store.status import Snapshot
from ..units import heading, scores
from . import families

LISTED = 4  # of a finalist's differences


@dataclass(frozen=True)
class ReportedRun:
    name: str
    directory: RunDirectory
    problem: Problem
    frames: Frames
    now: Snapshot
    states: list[State]
    ablation: AblationResult | None

    @classmethod
    def read(cls, directory: RunDirectory) -> ReportedRun:
        problem, frames = directory.problem(), load(directory.path)
        now, states = (
            Snapshot.read(directory.path / STATUS),
            list(last_states(problem, directory.path)[1].values()),
        )
        winner = states[0].incumbent if states else problem.start
        ablation = AblationResult.read(directory.path)
        current = ablation if ablation and ablation.winner == winner.id else None
        return cls(directory.name, directory, problem, frames, now, states, current)

    @property
    def winner(self) -> Config:
        return self.states[0].incumbent if self.states else self.problem.start

    @property
    def tuning_runs(self) -> pd.DataFrame:
        return self.frames.runs[self.frames.runs.purpose.isin(CHARGED)]

    @property
    def is_ratio(self) -> bool:
        """Whether scores are runtimes, which compare by their ratio."""
        return self.problem.scenario.objective_name.endswith("runtime")

    @cached_property
    def _finished(self) -> Finished:
        ids = {self.problem.start.id, self.winner.id}
        return Finished(self.problem, ids, read_runs(self.directory.path, ids))

    @cached_property
    def verdict(self) -> Verdict | None:
        return compare(self.problem, self._finished, self.problem.start, self.winner, self.now.core_hours)

    @cached_property
    def paired(self) -> Paired | None:
        """The runs of the default and of the winner: on the test set, or else the training runs that both have."""
        ids, train = (self.problem.start.id, self.winner.id), set(self.problem.train.names)
        if self.verdict:
            return self._finished.paired(*ids, held_out_pairs(self.problem.scenario, self.problem.test))
        return self._finished.paired(*ids, [pair for pair in self._finished.shared(*ids) if pair.instance in train])

    @cached_property
    def learnt(self) -> Learnt:
        return learn(self.problem, self.directory.path, self.winner)

    @cached_property
    def standings(self) -> dict[str, Standing]:
        """Of the incumbents and the finalists."""
        ids = {*self.frames.trajectory.config_id, *(config.id for config in self._finalists)}
        return standings(self.problem, self.directory.path, self.winner.id, ids)

    @property
    def _finalists(self) -> list[Config]:
        raced = [finalist.config for state in self.states[:1] for finalist in state.finalists]
        return list(dict.fromkeys([self.winner, *raced, self.problem.start]))

    def finalists(self) -> list[tuple[str, ...]]:
        start, objective = self.problem.start, self.problem.scenario.objective_name
        known = [config for config in self._finalists if config.id in self.standings]
        shown = dict(zip(known, scores(objective, *(self.standings[config.id].shown for config in known)), strict=True))
        rows = []
        for config in sorted(self._finalists, key=lambda c: self.standings[c.id].cost if c in shown else math.inf):
            roles = ["winner"] * (config == self.winner) + ["default"] * (config == start)
            runs = "{0.runs} of {0.of}".format(self.standings[config.id]) if config in shown else "too few"
            differences = [f"{name} = {value}" for name, _, value in self.winner.changes_to(config, "inactive")]
            more = f"; and {len(differences) - LISTED} more" * bool(differences[LISTED:])
            cells = shown.get(config, "-"), runs, str(len(changes_of(start, config)))
            rows.append((" and ".join(roles) or config.id, *cells, "; ".join(differences[:LISTED]) + more))
        head = ("Finalist", heading(objective), "Runs", "Changes", "Differs from the winner in")
        return [head, *rows] if rows[1:] else []

    def families(self) -> list[tuple[str, ...]]:
        return families.table(self.paired, self.problem.scenario.objective_name) if self.paired else []

    def next_steps(self) -> list[str]:
        if not (self.states and self.states[0].stage == DONE and self.now.score is not None):
            return ["Let the run finish, or resume it."]
        learnt = self.learnt if self.now.runs >= advice.RUNS_FOR_MODEL else None
        return advice.next_steps(self.problem, self.directory.path, self.states[0], self.now, self.verdict, learnt)

    def verdict_rows(self) -> list[tuple[str, str]]:
        runs = self.frames.runs
        if not (runs.outcome == SOLVED if self.problem.scenario.run_obj == "runtime" else runs.cost.notna()).any():
            return [("Result", "No run was solved, so there is no result."), ("Runs", wording.runs(self.now))]
        rows = self.verdict.rows() if self.verdict else []
        if not rows:
            how = "ramparils-hpc test DIR" + " --instances FILE" * (not self.problem.test.names)
            rows = [("Test", f"Not tested on held-out instances, so the gain is unproven. Run: {how}")]
        if self.now.state != "finished":
            rows.append(("State", f"{self.now.state}: this is the best configuration so far."))
        return [*rows, ("Training", f"{wording.score(self.now)}.")]

    def summary(self) -> dict[str, str]:
        """The run's row in the table."""
        verdict, scenario = self.verdict, self.problem.scenario
        rounds, gated = (sum(state.counts().get(name, 0) for state in self.states) for name in ("rounds", "gated"))
        row = {"Run": self.name, "Approach": scenario.approach, "Objective": heading(scenario.objective_name)}
        if verdict:
            if scenario.overall_obj != "solved":
                row |= zip(("Default", "Tuned"), scores(verdict.objective, *verdict.scores, digits=4), strict=True)
            row["Ratio" if verdict.is_runtime else "Gain"] = verdict.figure()
            if scenario.run_obj == "runtime":
                solved = (f"{number} of {verdict.runs}" for number in verdict.solved)
                row |= zip(("Default solves", "Tuned solves"), solved, strict=True)
            if verdict.speed_up:
                row["Speed-up where both solve"] = ratio_in_words(verdict.speed_up, verdict.speed_up_interval)
        else:
            row["Gain"] = "not tested"
        row |= {"Runs": f"{len(self.tuning_runs):,}", "Core-hours": f"{self.now.core_hours:.3g}"}
        row |= {"Gated rounds": f"{gated} of {rounds}"} if any(state.counts() for state in self.states) else {}
        return {column: cell.replace("95% interval ", "") for column, cell in row.items()}

    def changes(self) -> list[tuple[str, str, str]]:
        return self.problem.start.changes_to(self.winner, "inactive")

    def failures(self) -> list[tuple[str, str, str, str]]:
        runs = self.frames.runs
        failed = runs[runs.outcome.isin([UNSOLVED, CRASHED])]
        groups = sorted(failed.groupby(["outcome", "status"]).instance, key=lambda group: -len(group[1]))
        return [
            (
                str(outcome),
                str(status),
                f"{len(names):,}",
                "{} ({:,})".format(*next(iter(names.value_counts().items()))),
            )
            for (outcome, status), names in groups[:20]
        ]

    def provenance(self) -> str:
        manifest = self.directory.manifest()
        facts = {key: manifest.get(key) for key in ("version", "wrapper", "wrapper_version")}
        facts |= {"cpu_models": self.now.cpu_models, "instances": len(self.problem.train.names)}
        keys = {key: value for key, value in manifest["scenario"].items() if value not in (None, "", [], {})}
        return str(yaml.safe_dump(facts | {"scenario": keys}, sort_keys=False, allow_unicode=True))


def comparable(reported: Sequence[ReportedRun]) -> list[tuple[int, ReportedRun]]:
    """The runs that fit into one figure with the first, each with its number."""

    def kind(tuned: ReportedRun) -> tuple[str, bool]:
        scenario = tuned.problem.scenario
        return "runtime" if tuned.is_ratio else scenario.objective_name, scenario.maximize

    return [(index, tuned) for index, tuned in enumerate(reported) if kind(tuned) == kind(reported[0])]
