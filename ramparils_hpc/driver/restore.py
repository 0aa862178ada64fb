"""Builds the tuner and the ledger from the CSVs."""

from collections import deque
from pathlib import Path

from ..analysis.states import last_states
from ..health.inquiries import Inquiries
from ..history.answers import Jury
from ..history.objective import Objective
from ..history.runhistory import RunHistory
from ..records import CACHE, TEST, Run
from ..scenario.problem import Problem
from ..search.search import Background
from ..search.state import DONE, NewIncumbent
from ..search.tuner import Tuner, approach_of
from ..space.model import Config, Space
from ..store import checkpoint
from ..store.csvlog import START
from .ledger import Ledger
lazy from .archive import take_in  # pandas is slow to import

# Of a longer runs.csv, only this much is taken row by row, for racing's model to learn from.
REPLAYED_BYTES = 3_000_000
RECALLED = 50


def restore(problem: Problem, folder: Path, ledger: Ledger, background: Background) -> Tuner:
    """Adds the recorded results to the ledger, and returns the tuner as it was at its last step."""

    def lookup(config_ids: set[str]) -> dict[str, Config]:
        return checkpoint.read_configs(folder, problem.space, config_ids)

    scenario, start = problem.scenario, problem.start
    saved_at, states = last_states(problem, folder)
    ledger.elapsed = saved_at
    objective = Objective.of(scenario, problem.expected, problem.best_known)
    history = RunHistory(objective, Jury(problem.space, start, problem.expected, lookup))
    latest = _replay(folder, history, ledger, approach_of(scenario).memory(problem.space))
    rows = checkpoint.read_trajectory(folder)
    configs = lookup({row.config_id for row in rows} | {run.config_id for run in latest})
    configs |= {config.id: config for config in (start, *(state.incumbent for state in states.values()))}
    trajectories: dict[int, list[NewIncumbent]] = {}
    for row in rows:
        if row.config_id in configs:
            trajectories.setdefault(row.repeat, []).append(NewIncumbent(configs[row.config_id], row.score, row.n_runs))
    tuner = Tuner(problem, history, states, trajectories, background)
    tuner.remind((run, configs[run.config_id]) for run in latest if run.config_id in configs)
    last_rows = {row.repeat: row for row in rows}
    for search in tuner.searches:
        last, state = last_rows.get(search.state.repeat), search.state
        is_newer = last and last.elapsed >= saved_at and state.stage != DONE
        if last and is_newer and configs.get(last.config_id, state.incumbent) != state.incumbent:
            search.commit(incumbent=configs[last.config_id])  # the kill came between the two rows
    return tuner


def _replay(folder: Path, history: RunHistory, ledger: Ledger, memory: int) -> deque[Run]:
    """Reads the recorded runs back. Returns the latest, as many as the approach learns from."""
    voided = checkpoint.read_voided(folder)
    for run in voided.values():
        ledger.void(run, added=False)
    latest: deque[Run] = deque(maxlen=memory)
    size, rest = (folder / checkpoint.RUNS).stat().st_size, START
    if size > 2 * REPLAYED_BYTES:
        rest = take_in(folder, size - REPLAYED_BYTES * bool(memory), ledger, history, voided)
    for run in checkpoint.read_runs(folder, since=rest):
        ledger.add(run)
        if run.purpose != TEST:
            history.add(run)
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
