"""status.json: the driver's heartbeat, which holds all that the progress display and `status` show."""

import json
import time
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from .files import fresh, write_text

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
    is_start: bool = False  # the incumbent is still the starting configuration
    score: float | None = None
    n_runs: int = 0
    matched_runs: int = 0  # that both the incumbent and the starting configuration have
    estimated_runs: int = 0  # of theirs on those, the runs that were stopped early and count with an estimate
    matched_score: float | None = None
    default_score: float | None = None
    solved: list[int] = field(default_factory=list)  # of the matched runs, by the incumbent and by the start
    unsolved: list[int] = field(default_factory=list)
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
    def read(cls, path: Path) -> Snapshot:
        """Reads status.json. A run does not depend on this file, so a missing or half-written one reads as blank."""
        try:
            stored = json.loads(fresh(path).read_bytes())
        except OSError, ValueError:
            return cls()
        return cls(**{spec.name: stored[spec.name] for spec in fields(cls) if spec.name in stored})

    def to_json(self, indent: int | None = 2) -> str:
        return json.dumps(asdict(self), indent=indent)

    def write(self, path: Path) -> None:
        self.updated = time.time()
        write_text(path, self.to_json(), durable=False)
