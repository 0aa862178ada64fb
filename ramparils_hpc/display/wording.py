"""A snapshot in words, for the progress display, `status` and the summary."""

from collections.abc import Sequence

from ..records import OUTCOMES
from ..store.status import PENDING, Snapshot
from ..units import clock, count, factor, scores


def budget(now: Snapshot) -> str:
    limit = f" of {clock(now.tuner_timeout)}" if now.tuner_timeout else ""
    return f"{now.budget_spent:.0%} spent, {clock(now.elapsed)}{limit}, {now.core_hours:.3g} core-hours"


def runs(now: Snapshot) -> str:
    parts = [f"{now.outcomes[kind]:,} {kind}" for kind in OUTCOMES if now.outcomes.get(kind)]
    lost = f"; {now.lost_runs:,} lost with their workers" if now.lost_runs else ""
    cached = f"; {now.cached_runs:,} of them from the cache" if now.cached_runs else ""
    counted = f"{now.runs:,} ({', '.join(parts)}{cached}{lost})" if parts else "0"
    beside = [count(now.control_runs, "control run")] * bool(now.control_runs)
    beside += [f"{now.voided_runs:,} voided"] * bool(now.voided_runs)
    return f"{counted}, and besides {' and '.join(beside)}" if beside else counted


def faults(now: Snapshot) -> list[tuple[str, str]]:
    waiting = [("Waiting", f"{name}: {reason}") for name, reason in now.faulty_nodes.items()]
    return waiting[:3] + [("Dropped", f"{name}: {reason}") for name, reason in now.dropped_nodes.items()]


def slots(now: Snapshot) -> str:
    return f"{now.slots_busy} of {now.slots} busy, {now.busy_share:.0%} overall"


def workers(now: Snapshot) -> str:
    if now.state == PENDING and now.workers_running:
        return "any that are left wait for the driver"
    reasons = f" ({', '.join(now.pending_reasons)})" if now.pending_reasons else ""
    return f"{now.workers_running} running, {now.workers_pending} pending{reasons}"


def score(now: Snapshot, of: int | None = None) -> str:
    """One comparison with the default, on the runs that both have. `of` is the number of runs that there are."""
    ours, theirs, total = now.matched_score, now.default_score, f" of {of:,}" if of else ""
    if now.score is None:
        return "no score yet"
    estimated = f" (with estimates for {count(now.estimated_runs, 'capped run')})" if now.estimated_runs else ""
    if ours is None or theirs is None or now.is_start:
        alone = "" if now.is_start else "; the default has none of them yet"
        own = scores(now.objective, now.score)[0]
        return f"{now.objective} {own} on {count(now.n_runs, 'run')}{total}{estimated}{alone}"
    own, default = scores(now.objective, ours, theirs)
    text = f"{now.objective} {own} against the default's {default}"
    if now.objective.endswith("runtime"):
        kind = "ratio" if now.objective.startswith("par") else "speed-up"  # a ratio of penalties is no speed-up
        text += f", a {kind} of {factor(theirs / ours)}" if ours > 0 else ""
        text += ", solving {} against {}".format(*now.solved) if any(now.unsolved) else ""
    return f"{text}, on {count(now.matched_runs, 'run')}{total} that both have{estimated}"


def rows(now: Snapshot) -> list[tuple[str, str]]:
    parts = (budget, workers, slots, runs, score)
    labels = "Budget", "Workers", "Slots", "Runs", "Incumbent"
    return [*zip(labels, (part(now) for part in parts), strict=True), *faults(now)]


def aligned(table: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    return "\n".join("".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table)


def line(now: Snapshot) -> str:
    if not now.workers_running:
        return f"waiting for workers: {workers(now)}"
    if now.faulty_nodes and not now.slots:
        return f"waiting, with the clock stopped, for {faults(now)[0][1]}"
    if now.study:
        return now.study
    return (
        f"{now.budget_spent:.0%} of budget | slots {now.slots_busy}/{now.slots} | {count(now.runs, 'run')} | "
        f"incumbent: {score(now)}"
    )
