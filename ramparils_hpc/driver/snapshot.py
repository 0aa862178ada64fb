"""The driver's heartbeat, status.json: all that the progress display and `status` show."""

import json
import math
import time
from collections import Counter
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING

from ..store.files import fresh, write_text

if TYPE_CHECKING:
    from .loop import Driver

PENDING, RUNNING, INTERRUPTED, FINISHED, FAILED = "pending", "running", "interrupted", "finished", "failed"


@dataclass
class Snapshot:
    state: str = PENDING
    message: str = ""
    stage: str = ""
    study: str = ""  # how far a test or an ablation is
    updated: float = 0.0
    objective: str = ""
    incumbent: dict[str, str] = field(default_factory=dict)
    incumbent_id: str = ""
    score: float | None = None
    n_runs: int = 0
    matched_runs: int = 0  # that both the incumbent and the starting configuration have finished
    matched_score: float | None = None
    default_score: float | None = None
    budget_spent: float = 0.0
    elapsed: float = 0.0
    tuner_timeout: float | None = None
    solver_seconds: float = 0.0
    core_hours: float = 0.0
    slot_seconds: float = 0.0
    asked_seconds: float = 0.0
    busy_share: float = 0.0
    slots: int = 0
    slots_busy: int = 0
    workers_running: int = 0
    workers_pending: int = 0
    pending_reasons: list[str] = field(default_factory=list)
    cpu_models: list[str] = field(default_factory=list)
    runs: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    lost_runs: int = 0
    cached_runs: int = 0
    voided_runs: int = 0
    control_runs: int = 0
    faulty_nodes: dict[str, str] = field(default_factory=dict)  # with a worker that waits for them to recover
    dropped_nodes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Snapshot":
        """A run does not depend on this file, so a missing or torn one reads as blank."""
        try:
            stored = json.loads(fresh(path).read_bytes())
        except (OSError, ValueError):
            return cls()
        return cls(**{spec.name: stored[spec.name] for spec in fields(cls) if spec.name in stored})

    def to_json(self, indent: int | None = 2) -> str:
        return json.dumps(asdict(self), indent=indent)

    def write(self, path: Path) -> None:
        self.updated = time.time()
        write_text(path, self.to_json(), durable=False)


def take(driver: "Driver", state: str) -> Snapshot:
    search, ledger, pool, scenario = driver.search, driver.ledger, driver.pool, driver.problem.scenario
    table, best, site = search.table, search.state.incumbent, driver.monitor.site
    n = table.finished(best.id)
    matched = min(n, table.finished(search.start.id))
    started = Counter(member.node is not None for member in pool.roster.members.values())

    def score(config_id: str, runs: int) -> float | None:
        value = table.score(config_id, runs)
        return None if math.isnan(value) else value

    return Snapshot(
        state=state,
        stage=search.state.stage,
        study=f"{driver.studied:,} runs done outside the budget, to test or ablate"
        if driver.study and state == RUNNING
        else "",
        objective=f"{scenario.overall_obj} {scenario.run_obj}",
        incumbent=best.active,
        incumbent_id=best.id,
        score=score(best.id, n),
        n_runs=n,
        matched_runs=matched,
        matched_score=score(best.id, matched),
        default_score=score(search.start.id, matched),
        budget_spent=min(1.0, search.budget.spent),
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
