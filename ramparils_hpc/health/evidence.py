"""What repetitions of one run show: a changed solver, a node of another speed, or noise."""

import math
import re
from collections import deque
from collections.abc import Iterable, Sequence
from statistics import fmean, median, variance

from ..records import SOLVED, Run
from ..target.status import satisfiable

# A runtime has changed if it differs by this factor and by these seconds. Neighbours that share caches and memory can
# slow a computing solver by more than the first factor, so its CPU time is held to the second.
CHANGED_FACTOR, CHANGED_CPU_FACTOR, CHANGED_SECONDS = 1.5, 2.0, 0.05
GAP_OVER_SPREAD = 4  # the old value must lie this many times further from the new ones than they do from each other
# Two nodes differ in speed by this factor, these seconds, and this many standard errors of at least this size.
SPEED_FACTOR, TIMER_RESOLUTION, STANDARD_ERRORS, LEAST_SPREAD = 1.3, 0.02, 5, 0.03
# A solver is noisy if two repetitions typically differ by this share of their mean. For a quality, any difference does.
NOISY_RUNTIME, NOISY_QUALITY, PAIRS_TO_DECIDE = 0.2, 1e-9, 4
SURPRISE_FACTOR = 3


def contradicts(old: Run, new: Run) -> bool:
    answer = satisfiable(old.status)
    return answer is not None and satisfiable(new.status) == (not answer)


def difference(old: Run, new: Sequence[Run], *, quality: bool, factor: float = CHANGED_FACTOR) -> str:
    """How all the repetitions differ from the old result, in words. Empty if they do not, or if noise explains it."""
    if all(contradicts(old, run) for run in new):
        return f"it answered {old.status} before, and {new[-1].status} now"
    if quality:
        before, now = old.quality, [run.quality for run in new]
        finished = all(run.outcome == SOLVED for run in (old, *new))
        apart = finished and _stands_apart(before, now) and not math.isclose(before, now[0], rel_tol=NOISY_QUALITY)
        return f"its quality was {before:g} before, and is {now[-1]:g} now" if apart else ""
    before, now = _time(old), [_time(run) for run in new]
    # Load on the machine stretches the wall time that a wrapper may report, but not the CPU time.
    if all(run.cpu_time >= min(before, *now) / 2 for run in (old, *new)):
        before, now, factor = old.cpu_time, [run.cpu_time for run in new], max(factor, CHANGED_CPU_FACTOR)
    apart = _stands_apart(before, now) and all(_differ(before, time, factor, CHANGED_SECONDS) for time in now)
    return f"it took {_time(old):.3g} s before, and takes {_time(new[-1]):.3g} s now" if apart else ""


def _time(run: Run) -> float:
    return run.runtime if run.outcome == SOLVED else run.cutoff


def _stands_apart(value: float, others: Sequence[float]) -> bool:
    return max(value - max(others), min(others) - value) > GAP_OVER_SPREAD * (max(others) - min(others))


def _differ(a: float, b: float, factor: float, seconds: float) -> bool:
    return max(a, b) > max(factor * min(a, b), min(a, b) + seconds)


def speeds_differ(a: Sequence[float], b: Sequence[float]) -> bool:
    """Whether two nodes' times for one run differ. Given several for each, a t-test on logarithms must agree."""
    if not _differ(fmean(a), fmean(b), SPEED_FACTOR, TIMER_RESOLUTION):
        return False
    if min(len(a), len(b)) < 2:
        return True
    logs = [[math.log(time + 1e-6) for time in times] for times in (a, b)]
    error = math.sqrt(sum(max(variance(own), LEAST_SPREAD**2) / len(own) for own in logs))
    return abs(fmean(logs[0]) - fmean(logs[1])) > STANDARD_ERRORS * error


class Records:
    """The least wall time and best quality so far, on each instance and on any. False successes tend to beat them."""

    def __init__(self, *, quality: bool, sign: int) -> None:
        self._quality, self._sign = quality, sign
        self._best: dict[str | None, tuple[float, float]] = {}  # None stands for any instance

    def is_beaten_by_far(self, run: Run, *, overall: bool = False) -> bool:
        is_new = overall or run.instance not in self._best
        wall_time, quality = self._best.get(None if is_new else run.instance, (0.0, -math.inf))
        far = abs(quality) * (1 - 1 / SURPRISE_FACTOR if self._sign > 0 else SURPRISE_FACTOR - 1)
        better = self._quality and self._sign * run.quality < quality - far
        return better or wall_time > SURPRISE_FACTOR * run.wall_time + TIMER_RESOLUTION

    def add(self, run: Run) -> None:
        for instance in (run.instance, None):
            wall_time, quality = self._best.get(instance, (math.inf, math.inf))
            self._best[instance] = min(wall_time, run.wall_time), min(quality, self._sign * run.quality)


class Noise:
    """How much the same run varies on the same node."""

    def __init__(self, *, quality: bool) -> None:
        self._quality, self._threshold = quality, NOISY_QUALITY if quality else NOISY_RUNTIME
        self.spread = 0.0  # the standard deviation of one run over its mean, once the solver has proved noisy
        self.pairs: deque[float] = deque(maxlen=30)  # |a - b| over their mean, for successive repetitions

    def add(self, first: Run, second: Run) -> None:
        a, b = (run.quality if self._quality else _time(run) for run in (first, second))
        visible = abs(a - b) > (0 if self._quality else TIMER_RESOLUTION)
        self.pairs.append(2 * abs(a - b) / (abs(a) + abs(b)) if visible else 0.0)
        # A passing spell of slowness makes two pairs differ, so it takes three.
        often = sum(pair > 1.5 * self._threshold for pair in self.pairs) >= max(3, len(self.pairs) / 3)
        if often or (len(self.pairs) >= PAIRS_TO_DECIDE and median(self.pairs) > self._threshold):
            self.spread = math.sqrt(fmean(pair**2 for pair in self.pairs) / 2)

    @property
    def is_suspected(self) -> bool:
        if not 0 < len(self.pairs) < 2 * PAIRS_TO_DECIDE:
            return False
        return (max if len(self.pairs) < PAIRS_TO_DECIDE else fmean)(self.pairs) > self._threshold / 2


def symptom(cause: str, specifics: Iterable[str]) -> str:
    """What crashes of one kind have in common: the cause, and the last line less its numbers and `specifics`."""
    first, _, output = cause.partition("\n")
    own = set(specifics)
    words = re.findall(r"[\w./-]+", output.rpartition("\n")[2])
    return " ".join([first, *(word for word in words if word.lstrip("-") not in own and not re.search(r"\d", word))])
