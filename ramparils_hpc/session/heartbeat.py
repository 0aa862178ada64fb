"""Takes the snapshot of a driver that goes into status.json."""

import math
from collections import Counter

from ..driver.loop import Driver
from ..store.status import RUNNING, Snapshot


def snapshot_of(driver: Driver, state: str) -> Snapshot:
    search, ledger, pool, scenario = driver.search, driver.ledger, driver.pool, driver.problem.scenario
    results, best, site = search.results, search.state.incumbent, driver.monitor.site
    n = results.finished(best.id)
    matched = min(n, results.finished(search.start.id))
    started = Counter(member.node is not None for member in pool.roster.members.values())

    def score(config_id: str, runs: int) -> float | None:
        value = results.score(config_id, runs)
        return None if math.isnan(value) else value

    return Snapshot(
        state=state,
        stage=search.state.stage,
        study=f"{driver.evaluated:,} runs done outside the budget, to test or ablate"
        if driver.evaluation and state == RUNNING
        else "",
        objective=f"{scenario.overall_obj} {scenario.run_obj}",
        incumbent=best.active,
        incumbent_id=best.id,
        is_start=best == search.start,
        score=score(best.id, n),
        n_runs=n,
        matched_runs=matched,
        matched_score=score(best.id, matched),
        default_score=score(search.start.id, matched),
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
