"""Builds a run's searches and its account from the CSVs."""

from collections import deque
from pathlib import Path

from ..health.inquiries import Inquiries
from ..records import CACHE, TEST, Run, Task
from ..scenario.problem import Problem
from ..search.context import Search
from ..search.state import DONE, Reign, State
from ..search.team import Team
from ..space.model import Config, Space
from ..store import checkpoint
from ..store.csvlog import START
from .ledger import Ledger

# Of a longer runs.csv, only this much is taken row by row, for racing's model to learn from.
REPLAYED_BYTES = 3_000_000
RECALLED = 50


def restore(problem: Problem, tasks: list[Task], folder: Path, ledger: Ledger) -> Team:
    """Adds the recorded results to the ledger, and returns the searches as they were at their last steps."""

    def lookup(config_ids: set[str]) -> dict[str, Config]:
        return checkpoint.read_configs(folder, problem.space, config_ids)

    scenario, start = problem.scenario, problem.start
    ledger.elapsed, states = checkpoint.last_states(folder, problem.space)
    ledger_start = ledger.elapsed
    first = [states.get(repeat) or State(start, start, start, repeat) for repeat in range(scenario.repeats)]
    team = Team([Search(scenario, problem.space, start, tasks, state, problem.expected, lookup) for state in first])
    latest, rows = _replay(folder, team, ledger), checkpoint.read_trajectory(folder)
    configs = lookup({row.config_id for row in rows} | {run.config_id for run in latest})
    for search in team.searches:
        search.recent.extend((run, configs[run.config_id]) for run in latest if run.config_id in configs)
        known = configs | {config.id: config for config in (start, search.state.incumbent)}
        own = [row for row in rows if row.repeat == search.state.repeat]
        search.reigns += [Reign(known[row.config_id], row.score, row.n_runs) for row in own if row.config_id in known]
        is_newer = own and own[-1].elapsed >= ledger_start and search.state.stage != DONE
        if is_newer and own[-1].config_id in known and own[-1].config_id != search.state.incumbent.id:
            search.commit(incumbent=search.reigns[-1].config)  # the kill came between the two rows
    return team


def _replay(folder: Path, team: Team, ledger: Ledger) -> deque[Run]:
    """Returns the latest runs, as many as the approach learns from."""
    memory, voided = team.lead.memory, checkpoint.read_voided(folder)
    for run in voided.values():
        ledger.void(run, added=False)
    latest: deque[Run] = deque(maxlen=memory)
    size, rest = (folder / checkpoint.RUNS).stat().st_size, START
    if size > 2 * REPLAYED_BYTES:
        from .archive import take_in  # pandas is slow to import

        rest = take_in(folder, size - REPLAYED_BYTES * bool(memory), ledger, team, voided)
    for run in checkpoint.read_runs(folder, since=rest):
        ledger.add(run)
        team.observe(run)
        if run.purpose != TEST:
            latest.append(run)
    return latest


def recall_controls(folder: Path, space: Space, inquiries: Inquiries) -> None:
    """Offers the cheapest of the latest successes as control runs."""
    runs = (run for run in checkpoint.read_latest_runs(folder) if run.host != CACHE)
    cheapest = sorted(filter(inquiries.objective.succeeded, runs), key=inquiries.good.price)[:RECALLED]
    configs = checkpoint.read_configs(folder, space, {run.config_id for run in cheapest}) if cheapest else {}
    for run in cheapest:
        inquiries.records.add(run)
        if run.config_id in configs:
            inquiries.good.offer(run, configs[run.config_id])
