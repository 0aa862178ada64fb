"""Confidence intervals for the gain of one configuration over another. Each array has a value for each instance."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

CONFIDENCE, RESAMPLES = 0.95, 4000
# A verdict may rest on either of two tests, in either direction, and is to be false at most 5% of the time. So each end
# of an interval gets a little less than 2.5%, and a claim on the typical instance alone far less.
TAIL, STRICT_TAIL = 0.017, 0.005
FEWEST_INSTANCES = 5  # with fewer, resampling has too few outcomes to say anything; a median needs two more
TINY = 1e-9  # keeps a ratio of zeros finite
Floats = NDArray[np.floating[Any]]
Interval = tuple[float, float]


def _batches(size: int) -> Iterator[tuple[int, int]]:
    """The shapes of the blocks of resamples. A large test gets fewer resamples, so that time and memory stay small."""
    batch = max(1, min(RESAMPLES, 2**20 // size))
    return ((batch, size) for _ in range(max(1, min(RESAMPLES // batch, 100))))


def bootstrap(
    before: Floats, after: Floats, *, ratio: bool, median: bool = False, tail: float = TAIL
) -> Interval | None:
    """For the ratio or the difference of the means or medians, by a paired bootstrap.

    For means it is studentised, since plain percentiles are too narrow for heavy tails.
    """
    size, rng = len(before), np.random.default_rng(0)
    if size < FEWEST_INSTANCES + 2 * median:
        return None

    def estimate(a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """The gain, as a logarithm for a ratio, and its standard error."""
        x, y = (
            (np.median(side, axis=-1, keepdims=True) if median else side.mean(-1, keepdims=True)) + TINY * ratio
            for side in (a, b)
        )
        gain, terms = (np.log(x / y), a / x - b / y) if ratio else (x - y, a - b)
        return gain[..., 0], terms.std(-1) / math.sqrt(size)

    picks = (rng.integers(size, size=shape) for shape in _batches(size))
    gains, errors = np.hstack([estimate(before[pick], after[pick]) for pick in picks])
    gain, error = estimate(before, after)
    ends = np.quantile(gains, [tail, 1 - tail])
    if not median:
        # The floor keeps a resample that happens to hold only ties from giving an endless interval.
        reach = np.quantile(np.abs(gains - gain) / np.maximum(errors, error / 4 + 1e-300), 1 - 2 * tail) * error
        ends = np.array([gain - reach, gain + reach])
    low, high = np.exp(ends) if ratio else ends
    return float(low), float(high)


def with_unseen(before: Floats, after: Floats, worst: float, *, ratio: bool) -> Interval | None:
    """For the ratio or the difference of the means of costs from 0 to `worst`, allowing for what the sample has missed.

    This is Gaffke's bound. The instances get random weights, as in a Bayesian bootstrap, and so does one imagined
    instance on which one side costs nothing and the other the most. For counts it is the Clopper-Pearson interval.
    """
    if len(before) < FEWEST_INSTANCES:
        return None
    rng, sides = np.random.default_rng(0), np.column_stack([before, after])
    x, y, total = np.vstack(
        [rng.exponential(size=shape) @ np.c_[sides, np.ones(len(sides))] for shape in _batches(len(sides))]
    ).T
    imagined = rng.exponential(size=len(x))
    if ratio:
        lows, highs = (x + TINY) / (y + imagined * worst), (x + imagined * worst) / (y + TINY)
    else:
        lows, highs = ((x - y + side * imagined * worst) / (total + imagined) for side in (-1, 1))
    return float(np.quantile(lows, TAIL)), float(np.quantile(highs, 1 - TAIL))


def highest_rate(seen: int, trials: int) -> float:
    """The one-sided Clopper-Pearson bound on the rate of what was seen so often. After 0 in 30 it is 9.5%."""
    if seen in (0, trials):
        return 1.0 if seen else float(1 - (1 - CONFIDENCE) ** (1 / trials))
    return float(np.quantile(np.random.default_rng(0).beta(seen + 1, trials - seen, 10 * RESAMPLES), CONFIDENCE))


def outnumber(wins: int, losses: int, tail: float = STRICT_TAIL) -> bool:
    """Whether the wins are clearly more than the losses, by a sign test."""
    n, log = wins + losses, math.lgamma
    chances = (math.exp(log(n + 1) - log(k + 1) - log(n - k + 1) - n * math.log(2)) for k in range(losses + 1))
    return wins > losses and sum(chances) <= tail
