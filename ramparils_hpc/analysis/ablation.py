"""The result of `ablate`, as it is stored and as it is shown."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

lazy import numpy as np  # slow to import
lazy import pandas as pd

from ..history.comparison import Comparison
from ..scenario.problem import Problem
from ..search.ablation import KEPT_GAIN, Ablation, Change
from ..space.model import Config
from ..units import count, factor, scores
lazy from .intervals import TINY, bootstrap
lazy from .paired import by_instance

ABLATION_FILE = "ablation.json"
WIDEST = 1e4  # an interval whose ends are further apart than this factor says nothing, and is left out
LISTED = 4  # changes that a step names in a table


@dataclass(frozen=True)
class AblationResult:
    winner: str
    start: dict[str, str]
    walk: Ablation
    dead: list[str]
    objective: str = ""
    total: Change | None = None  # from the start to the winner

    @classmethod
    def of(
        cls, problem: Problem, winner: Config, walk: Ablation, results: Comparison, dead: list[str]
    ) -> AblationResult:
        """Adds each step's gain and its interval."""
        here, path = problem.start, []
        for change in walk.path:
            before, here = here, problem.space.change(here, change.values)
            path.append(_with_gain(change, before, here, results))
        total = _with_gain(Change({}, path[-1].score, 1.0), problem.start, winner, results) if path else None
        return cls(
            winner.id, problem.start.values, walk._replace(path=path), dead, problem.scenario.objective_name, total
        )

    @classmethod
    def read(cls, folder: Path) -> AblationResult | None:
        if not (folder / ABLATION_FILE).exists():
            return None
        stored = json.loads((folder / ABLATION_FILE).read_bytes())
        walk = Ablation(**stored["walk"] | {"path": [Change(**change) for change in stored["walk"]["path"]]})
        return cls(**stored | {"walk": walk, "total": stored.get("total") and Change(**stored["total"])})

    def to_json(self) -> str:
        walk = self.walk._asdict() | {"path": [change._asdict() for change in self.walk.path]}
        return json.dumps(vars(self) | {"walk": walk, "total": self.total and self.total._asdict()}, indent=2)

    @property
    def steps(self) -> pd.DataFrame:
        """A row for each step of the walk, in its order."""
        rows = [
            (self.name(step.values, math.inf), step.share, step.gain, *(step.interval or (math.nan,) * 2), step.score)
            for step in self.walk.path
        ]
        return pd.DataFrame(rows, columns=["change", "share", "gain", "low", "high", "score"])

    def name(self, values: dict[str, str], most: float = LISTED) -> str:
        if len(values) > most:
            return f"the other {len(values)} changes together"
        return "; ".join(f"{name}: {self.start[name]} -> {value}" for name, value in values.items())

    def _gain(self, change: Change) -> str:
        if math.isnan(change.gain):
            return "-"
        numbers = change.gain, *(change.interval or ())
        gain, *ends = (
            factor(n) if self.objective.endswith("runtime") else scores(self.objective, n)[0] for n in numbers
        )
        return f"{gain} ({' to '.join(ends)})" if ends else gain

    def _score(self, score: float) -> str:
        return scores(self.objective, score, digits=6)[0]

    def ranking(self) -> list[tuple[str, ...]]:
        ranked = sorted(enumerate(self.walk.path, 1), key=lambda step: -step[1].share)
        rows = [(f"{c.share:.0%}".replace("nan%", "-"), self.name(c.values), str(at), c) for at, c in ranked]
        rows += [("", "Total", "", self.total)] if self.total else []
        head = ("Share of gain", "Change", "Step", "Gain (95% interval)", "Score after it")
        return [head, *((*cells, self._gain(change), self._score(change.score)) for *cells, change in rows)]

    def remarks(self) -> list[str]:
        walk = self.walk
        lines = [f"The default scores {self._score(walk.start_score)} on these {count(walk.n_runs, 'training run')}."]
        lines[0] += f" The walk rests on {count(walk.total_runs, 'run')} in all." * bool(walk.total_runs)
        if walk.enough:
            changes = f"{count(len(walk.enough), 'change')}, score {self._score(walk.enough_score)}"
            listed = self.name(walk.enough, math.inf)
            lines.append(f"Smallest set found that keeps {KEPT_GAIN:.0%} of the gain ({changes}): {listed}")
        else:
            lines.append("The winner is no better than the default on them.")
        if self.objective == "solved count":
            lines.append("Gains are numbers of runs. Shares also count time, which decides where as many are solved.")
        if any(abs(change.share - 0.5) > 0.7 for change in walk.path):
            lines.append(
                "Shares far outside 0 to 100% mean that changes interact, or that the gain is within the noise."
            )
        return lines + self.dead_line()

    def dead_line(self) -> list[str]:
        return [f"Dead, going by runhash: {', '.join(self.dead)}"] if self.dead else []


def _with_gain(change: Change, before: Config, after: Config, results: Comparison) -> Change:
    objective = results.objective
    costs, names = (
        np.array([results[config.id].costs for config in (before, after)]),
        [p.instance for p in results.pairs],
    )
    if objective.counts_solved:
        costs = (costs > results.cutoff) * float(len(names))  # so that the gain is a number of runs
    first, second = by_instance(names, costs, ~np.isnan(costs).any(0), median=objective.median)
    if not first.size:
        return change
    is_ratio = not (objective.quality or objective.counts_solved)
    x, y = (float(np.median(side) if objective.median else side.mean()) for side in (first, second))
    interval = bootstrap(first, second, ratio=is_ratio, median=objective.median)
    if is_ratio and interval and interval[1] > WIDEST * interval[0]:
        interval = None
    return change._replace(gain=(x + TINY) / (y + TINY) if is_ratio else x - y, interval=interval)
