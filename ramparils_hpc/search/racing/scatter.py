"""What a run on each instance is worth to the model.

A satisfiable formula is solved by luck and an unsatisfiable one by work, so one run may say twenty times as much as
another. A trivial instance says nothing. Where instances want different settings, more runs on one say ever less.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .encoding import Floats, Levels

USUAL_NOISE = 0.5
# The variances that an instance may have, as multiples of that of all runs, and how common each is thought to be.
RATIOS, SHARES = 2.0 ** np.arange(-5, 3), np.array([1, 1, 1.5, 2, 3, 6, 3, 1])
LEAST_VARIANCE = 0.12**2
TRIVIAL_LOG_ODDS, LEAST_WORTH = -2.0, 0.003
PRIOR_INSTANCES, ROUNDS = 3.0, 8
TEMPER = 0.6  # errors have heavier tails than the normal


class Habit(NamedTuple):
    """Of one instance."""

    noise: float = USUAL_NOISE  # of a run around the forecast
    precision: float = USUAL_NOISE**-2  # what a run is worth
    saturation: float = 1.0  # the factor by which the instance's own effects discount that


@dataclass(frozen=True)
class Scatter:
    habits: dict[int, Habit] = field(default_factory=dict)
    usual: Habit = field(default_factory=Habit)
    quirk: float = 0.0  # the variance of an instance's own effects, which no number of runs on it averages out

    def of(self, instance: int) -> Habit:
        return self.habits.get(instance, self.usual)


def noises(squares: Floats, freedom: Floats, variance: float) -> Floats:
    """From each instance's squared errors, and last for one not seen yet. How common each noise is, is learnt too."""
    variances, usual = np.maximum(RATIOS * variance, min(variance, LEAST_VARIANCE)), SHARES / SHARES.sum()
    misfit = squares[:, None] / variances + freedom[:, None] * np.log(variances)
    likelihood, shares = np.exp(-0.5 * TEMPER * (misfit - misfit.min(1, keepdims=True))), usual
    for _ in range(ROUNDS):
        belief = likelihood * shares / (likelihood @ shares)[:, None]
        shares = (belief.sum(0) + PRIOR_INSTANCES * usual) / (len(belief) + PRIOR_INSTANCES)
    return np.asarray(np.exp(np.vstack([belief, shares]) @ np.log(variances) / 2))


def responsiveness(squares: Floats, raw: Floats, counts: Floats, intercepts: Floats) -> Floats:
    """The chance that settings matter on each instance. `raw` has its runs' squared distances from their mean.

    They may not where all runs tie, or where it is far quicker than most and the forecast explains nothing of them.
    """
    free = np.maximum(counts - 1, 0)
    quick = (intercepts < intercepts.min() + 0.5) & (intercepts < np.median(intercepts) - 1)
    log_odds = TRIVIAL_LOG_ODDS + 0.5 * TEMPER * free * np.log((squares + 1e-9) / (raw + 1e-9))
    trivial = np.where(quick, 1 / (1 + np.exp(-np.clip(log_odds, -30, 30))), 0)
    return np.asarray(np.maximum(np.where(raw < 1e-9, 0.3**free, 1 - trivial), LEAST_WORTH))


def quirk(within: Floats, errors: Floats, weight: Floats, starts: Levels) -> float:
    """From how far the errors on one instance pull the weights the same way.

    `within` has the features less their instance's mean. It and `errors` are scaled by the root of `weight`.
    """
    total, lengths = np.add.reduceat(weight, starts), np.einsum("ij,ij->i", within, within)
    pulls = np.add.reduceat(within * errors[:, None].astype(np.float32), starts)
    agreement = (pulls**2).sum(1) - np.add.reduceat(lengths * errors**2, starts)
    pairs = total**2 - np.add.reduceat(weight**2, starts)
    per_unit = (pairs / total).sum() * lengths.sum() / total.sum()
    return max(0.0, float((agreement / total).sum() / per_unit)) if per_unit > 1e-9 else 0.0
