"""How far the time that a wrapper reports lags behind the wall clock."""

from collections import deque

WINDOW, FEWEST = 512, 3
MARGIN, LEAST_OFFSET, LEAST_SLOPE = 1.5, 0.02, 0.02
USUAL_START_UP = 0.25


class Gap:
    """Learns `wall <= offset + ratio * reported` from solved runs, so that no run is capped for its start-up time."""

    def __init__(self) -> None:
        self._seen: deque[tuple[float, float, float]] = deque(maxlen=WINDOW)
        self._stale = 0
        self._offset = self._ratio = self._longest = 0.0
        self.cpu_bound = False

    def observe(self, reported: float, wall: float, cpu: float) -> None:
        self._seen.append((reported, max(0.0, wall - reported), cpu))
        self._stale += 1
        surprise = reported > self._longest or wall > self._offset / MARGIN + self._ratio * reported
        if len(self._seen) >= FEWEST and (surprise or self._stale * 8 > len(self._seen)):
            self._fit()

    def _fit(self) -> None:
        runs = sorted(self._seen)
        half = (len(runs) + 1) // 2
        offset = max(gap for _, gap, _ in runs[:half])
        slope = max(((gap - offset) / reported for reported, gap, _ in runs[half:] if reported), default=0.0)
        offset = max([offset] + [gap for reported, gap, _ in runs[half:] if not reported])
        self._offset = MARGIN * offset + LEAST_OFFSET
        self._ratio = 1 + MARGIN * max(slope, 0) + LEAST_SLOPE
        self._longest = runs[-1][0]
        self.cpu_bound = sum(cpu for _, _, cpu in runs[half:]) >= 0.8 * sum(time for time, _, _ in runs[half:])
        self._stale = 0

    def wall_for(self, reported: float) -> float:
        """The wall time after which a run would surely report more than this."""
        if not self._longest:
            return float("inf")
        # Beyond the longest run seen, what looked like an offset may have been a ratio.
        return self._ratio * reported + self._offset * max(1.0, reported / self._longest)

    def runtime_behind_zero(self, wall: float) -> float:
        """The runtime of a run that reports 0, as wrappers do that fail to find the time.

        It is the part of the wall time that the wrapper's start-up cannot explain.
        """
        return self.bound(wall) if self._longest else max(0.0, wall - USUAL_START_UP)

    def bound(self, wall: float) -> float:
        """The least that a run still going after `wall` seconds will report."""
        if not self._longest:
            return 0.0
        return max(0.0, min((wall - self._offset) / self._ratio, wall / (self._ratio + self._offset / self._longest)))
