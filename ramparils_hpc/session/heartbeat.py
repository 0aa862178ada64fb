"""Takes the snapshot of a driver that goes into status.json."""

import math
from collections import Counter
from typing import Any

from ..driver.loop import Driver
from ..history.matched import Costs, Matched, costs_of, score_so_far
from ..search.search import Search
from ..space.model import Config
from ..store.status import RUNNING, Snapshot


def _ended(search: Search[Any], config: Config, costs: Costs) -> set[int]:
    """The positions of the runs that have finished or were stopped, as opposed to those in progress."""
    running = search.setting.history.progress_of(config.id)
    return {index for index, cost in costs.items() if cost.bound is None or search.results.pairs[index] not in running}


def _study(driver: Driver) -> str:
    if not driver.evaluation:
        return ""
    most = max(driver.evaluation.most_runs, driver.evaluated)
    return f"{driver.evaluated:,} of at most {most:,} runs done outside the budget, to test or ablate"


def snapshot_of(driver: Driver, state: str) -> Snapshot:
    search, ledger, pool, scenario = driver.search, driver.ledger, driver.pool, driver.problem.scenario
    results, best, site = search.results, search.state.incumbent, driver.monitor.site
    n, score = score_so_far(results, best.id)
    ours, theirs = (costs_of(results, config.id) for config in (best, search.start))
    shared = _ended(search, best, ours) & _ended(search, search.start, theirs)
    matched = Matched(ours, theirs, sorted(shared), by_median=results.objective.median)
    started = Counter(member.node is not None for member in pool.roster.members.values())
    objective, cutoff = results.objective, results.cutoff
    times = [] if objective.quality else [[c[i].value for i in shared if c[i].bound is None] for c in (ours, theirs)]
    solved = [sum(time < cutoff for time in own) for own in times]
    both = solved if objective.counts_solved and shared else map(objective.shown, matched.scores)
    score_of, matched_score, default_score = (None if math.isnan(x) else x for x in (objective.shown(score, n), *both))
    return Snapshot(
        state=state,
        stage=search.state.stage,
        study=_study(driver) if state == RUNNING else "",
        objective=scenario.objective_name,
        incumbent=best.active,
        incumbent_id=best.id,
        is_start=best == search.start,
        score=score_of,
        n_runs=n,
        matched_runs=matched.count,
        estimated_runs=sum(c.bound is not None for i, c in ours.items() if i < n)
        if best == search.start
        else matched.stopped,
        matched_score=matched_score,
        default_score=default_score,
        solved=solved,
        unsolved=[len(own) - done for own, done in zip(times, solved, strict=True)],
        budget_spent=min(1.0, driver.tuner.budget.spent),
        elapsed=ledger.elapsed,
        tuner_timeout=scenario.tuner_timeout,
        solver_seconds=ledger.solver_seconds,
        core_hours=ledger.slot_seconds * scenario.run_cpus / 3600,
        slot_seconds=ledger.slot_seconds,
        asked_seconds=ledger.asked_seconds,
        busy_share=min(1.0, (ledger.busy_seconds + pool.seconds_in_progress()) / (ledger.slot_seconds or math.inf)),
        slots=pool.slots,
        slots_busy=pool.busy,
        workers_running=started[True],
        workers_pending=started[False],
        pending_reasons=pool.backend.reasons if started[False] else [],
        cpu_models=sorted(ledger.cpu_models | pool.roster.cpu_models),
        runs=ledger.runs,
        outcomes=dict(+ledger.outcomes),
        lost_runs=ledger.lost,
        cached_runs=ledger.cached,
        voided_runs=ledger.voided,
        control_runs=driver.monitor.inquiries.allowance.all_runs,
        faulty_nodes={
            name: fault.reason for name in site.live if (fault := site.hosts[name].fault) and state == RUNNING
        },
        dropped_nodes=dict(pool.backend.placement.dropped),
    )
