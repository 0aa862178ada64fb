"""Scores, lower bounds and matched comparisons, derived from the run history."""

import math
from array import array
from collections.abc import Iterator
from itertools import count
from statistics import fmean, median

from ..records import CAPPED, Run
from .order import PairOrder
from .runhistory import RunHistory

BETTER, TIE, WORSE = -1, 0, 1
# Sums of the same costs in another order differ by rounding, and must still tie.
_ROUNDING = 1e-12


class Record:
    """One configuration's costs, by position in the order.

    `costs` has the longest prefix that it has finished, and `totals` the running sums of those. `ahead` has the
    finished runs beyond that, `bounds` the lower bounds of capped runs and runs in progress, and `invalid` the
    positions whose cost is INVALID.
    """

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

    def crashes(self, n: int) -> int:
        return sum(index < n for index in self.invalid) if self.invalid else 0


_BLANK = Record()


def ranking(a: float, b: float) -> int:
    return TIE if math.isclose(a, b, rel_tol=_ROUNDING) else BETTER if a < b else WORSE


class Comparison:
    """Compares configurations under one cutoff. Everywhere, `n` means the first n instance-seed pairs of the order.

    It works out a configuration's record from the history when that is first asked for, and then keeps it up to date.
    """

    def __init__(self, history: RunHistory, order: PairOrder, cutoff: float) -> None:
        self.objective, self.cutoff, self.history = history.objective, cutoff, history
        self.pairs, self.index = order.pairs, order.index
        self.changed: set[str] = set()  # the configurations with news; whoever advances the search clears it
        self._records: dict[str, Record] = {}
        history.followers.append(self)

    def set_cutoff(self, cutoff: float) -> None:
        if cutoff != self.cutoff:
            self.cutoff = cutoff
            self._records.clear()

    def __getitem__(self, config_id: str) -> Record:
        record = self._records.get(config_id)
        if record is not None:
            return record
        if config_id not in self.history:
            return _BLANK
        record = self._records[config_id] = Record()
        for run in self.history.runs_of(config_id):
            self._enter(record, run)
        for pair, runtime in self.history.progress_of(config_id).items():
            self._enter_bound(record, pair, runtime)
        return record

    def take(self, run: Run) -> None:
        self.changed.add(run.config_id)
        if (record := self._records.get(run.config_id)) is not None:
            self._enter(record, run)

    def raise_bound(self, config_id: str, pair: tuple[str, int], runtime: float) -> None:
        self.changed.add(config_id)
        if (record := self._records.get(config_id)) is not None:
            self._enter_bound(record, pair, runtime)

    def forget(self, config_id: str) -> None:
        self.changed.add(config_id)
        self._records.pop(config_id, None)

    def forget_all(self) -> None:
        self.changed.update(self._records)
        self._records.clear()

    def _enter(self, record: Record, run: Run) -> None:
        """Enters a run in a configuration's record. Of duplicates, the first finished run counts."""
        if run.outcome == CAPPED:
            self._enter_bound(record, (run.instance, run.seed), run.runtime)
            return
        index = self.index.get((run.instance, run.seed))
        if index is None or record.cost(index) is not None:
            return
        if (cost := self.objective.cost(run, self.cutoff)) is not None:
            record.finish(index, cost)
            record.wall_time += run.wall_time

    def _enter_bound(self, record: Record, pair: tuple[str, int], runtime: float) -> None:
        index = self.index.get(pair)
        if index is not None and runtime > 0 and not self.objective.quality and record.cost(index) is None:
            record.bounds[index] = max(record.bounds.get(index, 0.0), min(runtime, self.cutoff))

    def finished(self, config_id: str) -> int:
        """The length of the prefix on which the configuration has all its results."""
        return len(self[config_id].costs)

    def begun(self, config_id: str) -> int:
        """The length of the prefix on which it has a result or a lower bound."""
        record = self[config_id]
        return next(
            index for index in count(len(record.costs)) if index not in record.ahead and index not in record.bounds
        )

    def missing(self, config_id: str, n: int) -> Iterator[int]:
        """The positions below n that have no finished run."""
        record = self[config_id]
        return (index for index in range(len(record.costs), n) if index not in record.ahead)

    def count_missing(self, config_id: str, n: int) -> int:
        record = self[config_id]
        return max(0, n - len(record.costs) - sum(index < n for index in record.ahead))

    def score(self, config_id: str, n: int) -> float:
        """The mean or median of the first n costs, which must all be there.

        Invalid ones are left out; NaN if all are.
        """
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
        """The score that a rival must beat. Infinite until the configuration has finished all n runs."""
        return self.bound(config_id, n) if self.finished(config_id) >= n else math.inf

    def exceeds(self, config_id: str, n: int, limit: float) -> bool:
        """Whether the score is sure to be above `limit`."""
        return limit < math.inf and ranking(self.bound(config_id, n), limit) == WORSE

    def compare(self, a: str, b: str, n: int) -> int | None:
        """Whether `a` is BETTER, WORSE or a TIE against `b` on the same n runs, or None if that is still open."""
        first, second = self[a], self[b]
        if len(second.costs) < n:
            return BETTER if self.exceeds(b, n, self.bar(a, n)) else None
        if len(first.costs) < n:
            return WORSE if self.exceeds(a, n, self.bar(b, n)) else None
        crashes = first.crashes(n), second.crashes(n)
        if not any(crashes):
            return ranking(self.score(a, n), self.score(b, n))
        if crashes[0] != crashes[1]:
            return ranking(*crashes)
        pairs = [(x, y) for x, y in zip(first.costs[:n], second.costs[:n], strict=True) if not math.isnan(x + y)]
        aggregate = median if self.objective.median else fmean
        return ranking(aggregate([x for x, _ in pairs]), aggregate([y for _, y in pairs])) if pairs else TIE
