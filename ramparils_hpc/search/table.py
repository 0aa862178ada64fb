"""What is known of each configuration on each task, and the matched comparisons that follow from it."""

import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median

from ..records import CAPPED, Run, RunKey, Task
from .objective import INVALID, Objective, was_stopped

BETTER, TIE, WORSE = -1, 0, 1
# Sums of the same costs in another order differ by rounding, and must still tie.
_ROUNDING = 1e-12


class Record:
    """One configuration's results. Totals are kept over the unbroken run of tasks that it has finished."""

    __slots__ = ("ahead", "bounds", "costs", "invalid", "totals", "wall_time")

    def __init__(self) -> None:
        self.costs = array("d")
        self.totals = array("d", [0.0])
        self.ahead: dict[int, float] = {}
        self.bounds: dict[int, float] = {}
        self.invalid: tuple[int, ...] = ()
        self.wall_time = 0.0

    def __len__(self) -> int:
        return len(self.costs) + len(self.ahead)

    def cost(self, index: int) -> float | None:
        return self.costs[index] if index < len(self.costs) else self.ahead.get(index)

    def finish(self, index: int, cost: float) -> None:
        self.bounds.pop(index, None)
        if math.isnan(cost):
            self.invalid += (index,)
        self.ahead[index] = cost
        while len(self.costs) in self.ahead:
            cost = self.ahead.pop(len(self.costs))
            self.costs.append(cost)
            self.totals.append(self.totals[-1] + (0.0 if math.isnan(cost) else cost))

    def rebuilt(self, places: Mapping[int, int], invalid: int | None = None) -> "Record":
        """A copy with each task moved to its new place, and with the cost of the task `invalid` struck out."""
        record = Record()
        for index, cost in [*enumerate(self.costs), *self.ahead.items()]:
            record.finish(places.get(index, index), INVALID if index == invalid else cost)
        record.bounds = {places.get(index, index): bound for index, bound in self.bounds.items()}
        record.wall_time = self.wall_time
        return record

    def crashes(self, n: int) -> int:
        return sum(index < n for index in self.invalid) if self.invalid else 0


_BLANK = Record()


def order(a: float, b: float) -> int:
    return TIE if math.isclose(a, b, rel_tol=_ROUNDING) else BETTER if a < b else WORSE


class Table:
    """Everywhere, `n` means the first n tasks."""

    def __init__(
        self, tasks: Sequence[Task], objective: Objective, cutoff: float, archive: Mapping[str, list[Run]] | None = None
    ) -> None:
        self.tasks, self.objective, self.cutoff = tasks, objective, cutoff
        self.index: dict[tuple[str, int], int] = {task: index for index, task in enumerate(tasks)}
        self.records: dict[str, Record] = {}
        self.changed: set[str] = set()
        self._stopped: dict[str, list[Run]] = {}  # by instance, those whose quality counts until a run finishes there
        self.archive = archive or {}  # earlier runs, which are added when their configuration is first looked at

    def __getitem__(self, config_id: str) -> Record:
        record = self.records.get(config_id)
        if record is not None:
            return record
        if config_id not in self.archive:
            return _BLANK
        record = self.records[config_id] = Record()
        for run in self.archive[config_id]:
            self.add(run)
        return record

    def _open(self, config_id: str, instance: str, seed: int) -> tuple[Record, int] | None:
        """The place of a run that has not finished yet."""
        index = self.index.get((instance, seed))
        if index is None:
            return None
        record = self[config_id]
        if record is _BLANK:
            record = self.records[config_id] = Record()
        elif index < len(record.costs) or index in record.ahead:
            return None
        self.changed.add(config_id)
        return record, index

    def add(self, run: Run) -> None:
        """Of duplicates, the first finished run counts."""
        finished = self.objective.finished
        if finished is not None:
            self.objective.note_finish(run)
            for stopped in self._stopped.pop(run.instance, ()) if run.instance in finished else ():
                name, index = stopped.config_id, self.index[stopped.instance, stopped.seed]
                self.records[name] = self.records[name].rebuilt({}, invalid=index)
                self.changed.add(name)
        cost = self.objective.cost(run, self.cutoff)
        if cost is None:
            if run.outcome == CAPPED:
                self.raise_bound(run.key, run.runtime)
        elif place := self._open(run.config_id, run.instance, run.seed):
            record, index = place
            record.finish(index, cost)
            record.wall_time += run.wall_time
            if finished is not None and was_stopped(run) and not math.isnan(cost):
                self._stopped.setdefault(run.instance, []).append(run)
            if cost < self.objective.floor:
                self.objective = self.objective._replace(floor=-math.inf)

    def raise_bound(self, key: RunKey, runtime: float) -> None:
        if not self.objective.quality and runtime > 0 and (place := self._open(*key[:3])):
            record, index = place
            record.bounds[index] = max(record.bounds.get(index, 0.0), min(runtime, self.cutoff))

    def reorder(self, order: Sequence[int]) -> None:
        """Puts the tasks at these positions first. They must be the first ones, in another order."""
        self.tasks = [*(self.tasks[old] for old in order), *self.tasks[len(order) :]]
        self.index = {task: index for index, task in enumerate(self.tasks)}
        new = {old: index for index, old in enumerate(order)}
        self.records = {config_id: record.rebuilt(new) for config_id, record in self.records.items()}

    def finished(self, config_id: str) -> int:
        return len(self[config_id].costs)

    def missing(self, config_id: str, n: int) -> Iterator[int]:
        record = self[config_id]
        return (index for index in range(len(record.costs), n) if index not in record.ahead)

    def count_missing(self, config_id: str, n: int) -> int:
        record = self[config_id]
        return max(0, n - len(record.costs) - sum(index < n for index in record.ahead))

    def score(self, config_id: str, n: int) -> float:
        """Of finished runs only. Under quality it is taken over the valid ones, and NaN if there is none."""
        record = self[config_id]
        valid = n - record.crashes(n)
        if not valid:
            return math.nan
        if self.objective.median:
            return median(cost for cost in record.costs[:n] if not math.isnan(cost))
        return record.totals[n] / valid

    def bound(self, config_id: str, n: int) -> float:
        """The least that the score can turn out to be, where any crash is worse than all scores."""
        record, floor = self[config_id], self.objective.floor
        if record.crashes(n):
            return math.inf
        done = len(record.costs)
        if done >= n:
            return self.score(config_id, n)
        if floor == -math.inf:
            return floor
        known = [cost for part in (record.ahead, record.bounds) for index, cost in part.items() if index < n]
        unknown = n - done - len(known)
        if self.objective.median:
            return floor if unknown > n // 2 else median([*record.costs, *known] + [floor] * unknown)
        return (record.totals[done] + sum(known) + floor * unknown) / n

    def bar(self, config_id: str, n: int) -> float:
        """A rival whose bound is above this has lost. Infinite while that cannot be told."""
        return self.bound(config_id, n) if self.finished(config_id) >= n else math.inf

    def exceeds(self, config_id: str, n: int, limit: float) -> bool:
        return limit < math.inf and order(self.bound(config_id, n), limit) == WORSE

    def compare(self, a: str, b: str, n: int) -> int | None:
        """How `a` does against `b` on the same n runs, or None if that is still open."""
        first, second = self[a], self[b]
        if len(second.costs) < n:
            return BETTER if self.exceeds(b, n, self.bar(a, n)) else None
        if len(first.costs) < n:
            return WORSE if self.exceeds(a, n, self.bar(b, n)) else None
        crashes = first.crashes(n), second.crashes(n)
        if not any(crashes):
            return order(self.score(a, n), self.score(b, n))
        if crashes[0] != crashes[1]:
            return order(*crashes)
        pairs = [(x, y) for x, y in zip(first.costs[:n], second.costs[:n], strict=True) if not math.isnan(x + y)]
        aggregate = median if self.objective.median else fmean
        return order(aggregate([x for x, _ in pairs]), aggregate([y for _, y in pairs])) if pairs else TIE
