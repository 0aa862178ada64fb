"""All that the report knows of one run."""

from dataclasses import dataclass

import pandas as pd
import yaml

from ..analysis.ablation import AblationResult
from ..analysis.frames import Frames, load
from ..analysis.states import last_states
from ..analysis.verdict import Verdict, judge
from ..display import wording
from ..records import CHARGED, CRASHED, SOLVED, UNSOLVED, Run
from ..scenario.problem import Problem
from ..search.state import State
from ..space.model import Config
from ..store.directory import STATUS, RunDirectory
from ..store.status import Snapshot


@dataclass(frozen=True)
class ReportedRun:
    name: str
    directory: RunDirectory
    problem: Problem
    frames: Frames
    now: Snapshot
    states: list[State]
    verdict: Verdict | None
    ablation: AblationResult | None

    @classmethod
    def read(cls, directory: RunDirectory) -> "ReportedRun":
        problem, frames = directory.problem(), load(directory.path)
        now, states = (
            Snapshot.read(directory.path / STATUS),
            list(last_states(problem, directory.path)[1].values()),
        )
        winner = states[0].incumbent if states else problem.start
        own = frames.runs[frames.runs.config_id.isin([problem.start.id, winner.id])]
        verdict = judge(problem, winner, map(Run._make, own[list(Run._fields)].itertuples(index=False)), now.core_hours)
        ablation = AblationResult.read(directory.path)
        current = ablation if ablation and ablation.winner == winner.id else None
        return cls(directory.name, directory, problem, frames, now, states, verdict, current)

    @property
    def winner(self) -> Config:
        return self.states[0].incumbent if self.states else self.problem.start

    @property
    def tuning_runs(self) -> pd.DataFrame:
        return self.frames.runs[self.frames.runs.purpose.isin(CHARGED)]

    @property
    def is_runtime(self) -> bool:
        return self.problem.scenario.run_obj == "runtime"

    def pairs(self) -> tuple[list[float], list[float]]:
        """The costs of the default and of the winner: on the test set, or else on the training runs that both have."""
        if self.verdict:
            return self.verdict.costs
        matched = self.frames.matched(*dict.fromkeys([self.problem.start.id, self.winner.id]))
        return matched.iloc[:, 0].tolist(), matched.iloc[:, -1].tolist()

    def verdict_rows(self) -> list[tuple[str, str]]:
        runs = self.frames.runs
        if not (runs.outcome == SOLVED if self.is_runtime else runs.cost.notna()).any():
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
        return {
            "Run": self.name,
            "Approach": scenario.approach,
            "Objective": f"{scenario.overall_obj} {scenario.run_obj}",
            "Default": f"{verdict.scores[0]:.4g}" if verdict else "-",
            "Tuned": f"{verdict.scores[1]:.4g}" if verdict else "-",
            "Gain": verdict.figure().replace("95% interval ", "") if verdict else "not tested",
            "Solved": "{} / {}".format(*verdict.solved) if verdict else "-",
            "Runs": f"{len(self.tuning_runs):,}",
            "Core-hours": f"{self.now.core_hours:.3g}",
        } | ({"Gated rounds": f"{gated} of {rounds}"} if any(state.counts() for state in self.states) else {})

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
