"""What a tuning run returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..analysis import advice
from ..display import wording
from ..display.journal import Journal
from ..display.summary import summary
from ..driver.loop import Driver
from ..search.state import DONE
from ..store.status import Snapshot
from . import evaluations
lazy from ..analysis.effects import learn  # NumPy is slow to import
lazy from ..analysis.verdict import Verdict

type HeldOut = Verdict | None  # a dataclass would evaluate this, and so import NumPy; an alias is not evaluated


@dataclass(frozen=True)
class Result:
    config: dict[str, str]  # the active parameters
    values: dict[str, str]  # all parameters
    config_id: str
    score: float | None  # on the first `n_runs` training runs
    n_runs: int
    summary: str
    out_dir: Path | None
    test: HeldOut = None


def as_yaml(values: Mapping[str, str]) -> str:
    """The configuration as YAML.

    Every value is quoted, so that no reader takes `off` or `1e-8` for anything but text.
    """
    document = yaml.MappingNode("tag:yaml.org,2002:map", [])
    for name, value in sorted(values.items()):
        text = "tag:yaml.org,2002:str"
        document.value.append((yaml.ScalarNode(text, name), yaml.ScalarNode(text, value, style="'")))
    return str(yaml.serialize(document, allow_unicode=True, width=2**30))


def conclude(driver: Driver, journal: Journal, now: Snapshot, out_dir: Path, *, advise: bool) -> Result:
    """The result is the search's winner, unless the held-out test shows that to be clearly worse than the start."""
    best, score, n_runs = driver.tuner.incumbent, now.score, now.n_runs
    test = evaluations.verdict(driver, now.core_hours)
    parts = [summary(driver.tuner, journal, now), *([wording.aligned(test.rows())] if test else [])]
    if advise and driver.search.state.stage == DONE:
        parts.append(wording.aligned([("Next", step) for step in _next_steps(driver, now, test)]))
    if test and test.is_loss:
        best, score, n_runs = driver.problem.start, now.default_score, now.matched_runs
    return Result(dict(best.active), dict(best.values), best.id, score, n_runs, "\n\n".join(parts), out_dir, test)


def _next_steps(driver: Driver, now: Snapshot, test: Verdict | None) -> list[str]:
    problem, folder, state, learnt = driver.problem, driver.checkpoint.folder, driver.search.state, None
    if now.runs >= advice.RUNS_FOR_MODEL:
        learnt = learn(problem, folder, state.incumbent)
    return advice.next_steps(problem, folder, state, now, test, learnt)
