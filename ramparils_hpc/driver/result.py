"""What a tuning run returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from ..records import CRASHED, UNSOLVED
from ..search.context import Search
from ..search.state import DONE
from ..units import count
from . import studies, wording
from .journal import changes
from .loop import Driver
from .snapshot import Snapshot

if TYPE_CHECKING:
    from ..analysis.verdict import Verdict


@dataclass(frozen=True)
class Result:
    config: dict[str, str]  # the active parameters
    values: dict[str, str]  # all parameters
    config_id: str
    score: float | None  # on the first `n_runs` training runs
    n_runs: int
    summary: str
    out_dir: Path | None
    test: "Verdict | None" = None


def as_yaml(values: Mapping[str, str]) -> str:
    """Every value is quoted, so that no reader takes `off` or `1e-8` for anything but text."""
    document = yaml.MappingNode("tag:yaml.org,2002:map", [])
    for name, value in sorted(values.items()):
        text = "tag:yaml.org,2002:str"
        document.value.append((yaml.ScalarNode(text, name), yaml.ScalarNode(text, value, style="'")))
    return str(yaml.serialize(document, allow_unicode=True, width=2**30))


def conclude(driver: Driver, now: Snapshot, out_dir: Path) -> Result:
    best = driver.search.state.incumbent
    test = studies.verdict(driver, now.core_hours)
    text = summary(driver, now) + (f"\n\n{wording.aligned(test.rows())}" if test else "")
    return Result(dict(best.active), dict(best.values), best.id, now.score, now.n_runs, text, out_dir, test)


def summary(driver: Driver, now: Snapshot) -> str:
    search = driver.search
    best, total = search.state.incumbent, len(search.table.tasks)
    of = f" of {total:,}" if driver.problem.scenario.deterministic and not search.state.noise else ""
    rows = [("Best", f"{best.id}, score: {wording.incumbent(now)}{of}")]
    if best == search.start:
        rows.append(("Changes", "none: nothing beat the starting configuration"))
    else:
        rows += [("Default", wording.against_default(now)), ("Changes", changes(search.start, best))]
    rows += [("Repeats", _spread(search))] if search.others else []
    rows += [("Runs", wording.runs(now)), ("Budget", wording.budget(now))]
    if now.asked_seconds:
        obtained = min(1.0, now.slot_seconds / now.asked_seconds)
        rows.append(
            (
                "Slots",
                f"{now.busy_share:.0%} busy; {obtained:.0%} of the capacity asked for was obtained while the clock ran",
            )
        )
    rows += wording.faults(now)
    rows += [("Note", remark) for remark in _remarks(driver, now)]
    return wording.aligned(rows)


def _spread(search: Search) -> str:
    """How each search's own best does, on the runs that all of them have."""
    own = search.reigns[-2].config if search.state.stage == DONE and search.reigns[1:] else search.state.incumbent
    bests = [own, *(other.state.incumbent for other in search.others)]
    n = min(search.table.finished(best.id) for best in bests)
    scores = ", ".join(f"{score:.6g}" for score in sorted(search.table.score(best.id, n) for best in bests))
    return f"the {len(bests)} searches ended at {scores} on the same {count(n, 'run')}" if n else "no run in common"


def _dispute(search: Search) -> str:
    answers = search.answers
    instance, sides = next(iter(answers.disputed.items()))
    sat, unsat = (
        f"{min(side, default='none')}{f' and {len(side) - 1} more' if len(side) > 1 else ''}" for side in sides
    )
    believed = answers.belief(instance)
    if believed is None:
        ruling = "The evidence cannot tell which is right, so neither could win. Put the answer in the instance list."
    else:
        source = "The instance list says" if instance in answers.expected else "The evidence is for"
        ruling = f"{source} {'SAT' if believed else 'UNSAT'}, and those who deny it could not win."
    return (
        f"Configurations contradict each other{', or the list,' * bool(answers.expected)} on "
        f"{count(len(answers.disputed), 'instance')}. On {instance}, {sat} answered SAT, and {unsat} UNSAT. {ruling}"
    )


def _remarks(driver: Driver, now: Snapshot) -> Iterator[str]:
    search, scenario = driver.search, driver.problem.scenario
    if search.state.stage != DONE:
        yield "The run was stopped before its final race. It can be resumed."
    if search.state.exhausted:
        yield "The space is exhausted: every configuration was tried, so the search ended early."
    if now.outcomes.get(CRASHED):
        cause = driver.journal.first_crash.partition("\ncrashed: ")[2].partition("\n")[0]
        yield f"{count(now.outcomes[CRASHED], 'run')} crashed{cause and f'; the first because {cause}'}. See run.log."
    for instance, times in driver.journal.crashes_on.most_common(1):
        if times > max(2, 0.8 * driver.journal.crashes_on.total()) and len(driver.problem.train.names) > 1:
            yield f"Most of the crashes were on {instance}. Is that instance sound?"
    if search.answers.disputed:
        yield _dispute(search)
    if search.state.noise:
        yield (
            f"The solver is not deterministic: one run varies by {search.state.noise:.0%}. So the finalists were "
            "judged on fresh runs, and only a lead beyond that noise could replace the start."
        )
    if search.table.objective.finished and now.outcomes.get(UNSOLVED):
        yield (
            "A stopped run's quality did not count on instances where another run finished. "
            "If the solver reports its best so far, set `anytime: true`."
        )
    if scenario.run_obj == "runtime" and search.valid and not search.reported_time:
        yield "Every run reported a runtime of 0, so nothing could be compared. Have the wrapper report the real time."
    if scenario.quality_floor is not None and search.table.objective.floor < scenario.quality_floor:
        yield "A run's quality was below quality_floor, so capping was turned off. Lower the floor."
    if len(now.cpu_models) > 1:
        yield f"The workers had a mix of CPU models ({'; '.join(now.cpu_models)}). Set slurm.constraint to one."
