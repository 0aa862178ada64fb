"""Work that follows the search, on the same workers and CSVs but outside its budget: the test and the ablation."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..records import TEST, Task
from ..scenario.instances import held_out_tasks, training_tasks
from ..search.ablation import KEPT_GAIN, Ablation, Change, Walk
from ..search.objective import Objective
from ..search.table import Table
from ..search.want import Step, finish
from ..store.checkpoint import read_configs, read_runs
from ..store.files import write_text
from ..units import count
from .loop import Driver

if TYPE_CHECKING:
    from ..analysis.verdict import Verdict

ABLATION_FILE = "ablation.json"


def _table(driver: Driver, tasks: list[Task], config_ids: set[str] | None = None) -> Table:
    """With every result so far, so that no run is repeated. It is kept up to date."""
    scenario = driver.problem.scenario
    table = Table(tasks, Objective.of(scenario), scenario.cutoff_time)
    driver.checkpoint.undo_edits()
    for run in read_runs(driver.checkpoint.folder, config_ids):
        table.add(run)
    driver.study = table
    return table


def held_out_test(driver: Driver) -> Step[None]:
    problem = driver.problem
    if problem.test.names:
        pair = [problem.start, driver.search.state.incumbent]
        table = _table(driver, held_out_tasks(problem.scenario, problem.test), {config.id for config in pair})
        yield from finish(table, pair, TEST)


def verdict(driver: Driver, core_hours: float) -> "Verdict | None":
    if not driver.problem.test.names:
        return None
    from ..analysis.verdict import judge  # NumPy is slow to import

    winner = driver.search.state.incumbent
    runs = read_runs(driver.checkpoint.folder, {driver.problem.start.id, winner.id})
    return judge(driver.problem, winner, runs, core_hours)


@dataclass(frozen=True)
class AblationStudy:
    winner: str
    start: dict[str, str]
    walk: Ablation
    dead: list[str]

    @classmethod
    def read(cls, folder: Path) -> "AblationStudy | None":
        if not (folder / ABLATION_FILE).exists():
            return None
        stored = json.loads((folder / ABLATION_FILE).read_bytes())
        walk = Ablation(**stored["walk"] | {"path": [Change(**change) for change in stored["walk"]["path"]]})
        return cls(**stored | {"walk": walk})

    def to_json(self) -> str:
        walk = self.walk._asdict() | {"path": [change._asdict() for change in self.walk.path]}
        return json.dumps(vars(self) | {"walk": walk}, indent=2)

    def name(self, values: dict[str, str]) -> str:
        return "; ".join(f"{name}: {self.start[name]} -> {value}" for name, value in values.items())

    def ranking(self) -> list[tuple[str, str, str, str]]:
        ranked = sorted(enumerate(self.walk.path, 1), key=lambda step: -step[1].share)
        rows = [
            (f"{c.share:.0%}".replace("nan%", "-"), self.name(c.values), str(at), f"{c.score:.6g}") for at, c in ranked
        ]
        return [("Share of gain", "Change", "Step", "Score after it"), *rows]

    def remarks(self) -> list[str]:
        walk = self.walk
        lines = [f"The default scores {walk.start_score:.6g} on these {count(walk.n_runs, 'training run')}."]
        if walk.enough:
            changes = f"{count(len(walk.enough), 'change')}, score {walk.enough_score:.6g}"
            lines.append(
                f"Smallest set found that keeps {KEPT_GAIN:.0%} of the gain ({changes}): {self.name(walk.enough)}"
            )
        else:
            lines.append("The winner is no better than the default on them.")
        if any(abs(change.share - 0.5) > 0.7 for change in walk.path):
            lines.append(
                "Shares far outside 0 to 100% mean that changes interact, or that the gain is within the noise."
            )
        return lines + ([f"Dead, going by runhash: {', '.join(self.dead)}"] if self.dead else [])


def ablation(driver: Driver, runs: int) -> Step[None]:
    from ..analysis.runhash import dead_parameters

    search, folder = driver.search, driver.checkpoint.folder
    # In the scenario's order, since racing moves its quickest tasks to the front.
    winner, tasks = search.state.incumbent, training_tasks(search.scenario, driver.problem.train)[:runs]
    walk = yield from Walk(search.space, search.start, winner, _table(driver, tasks)).run()
    hashes: dict[str, dict[tuple[str, int], str]] = {}
    for run in read_runs(folder):
        if run.runhash:
            hashes.setdefault(run.config_id, {})[run.instance, run.seed] = run.runhash
    dead = dead_parameters(hashes, read_configs(folder, search.space, set(hashes)))
    write_text(folder / ABLATION_FILE, AblationStudy(winner.id, search.start.values, walk, dead).to_json())
