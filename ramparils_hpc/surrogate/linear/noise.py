"""What a run on each instance is worth to the model.

A satisfiable formula is solved by luck and an unsatisfiable one by work, so one run may say twenty times as much as
another. A trivial instance says nothing. Where instances want different settings, more runs on one say ever less.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .data import Sample
from .encoding import Floats
from .regression import Regression

USUAL_SPREAD, LEAST_SPREAD = 0.5, 0.05  # of all runs around the posterior, on the log scale
# The variances that an instance may have, as multiples of that of all runs, and how common each is thought to be.
RATIOS, SHARES = 2.0 ** np.arange(-5, 3), np.array([1, 1, 1.5, 2, 3, 6, 3, 1])
LEAST_VARIANCE = 0.12**2
TRIVIAL_LOG_ODDS, LEAST_WORTH = -2.0, 0.003
PRIOR_INSTANCES, ROUNDS = 3.0, 8
TEMPER = 0.6  # errors have heavier tails than the normal


class Noise(NamedTuple):
    """What is known of the noise on one instance."""

    spread: float = USUAL_SPREAD  # of a run around the posterior
    precision: float = USUAL_SPREAD**-2  # what a run is worth
    saturation: float = 1.0  # the factor by which the instance's own effects discount that


@dataclass(frozen=True)
class NoiseModel:
    by_instance: dict[int, Noise] = field(default_factory=dict)
    usual: Noise = field(default_factory=Noise)
    interaction: float = 0.0  # the variance of an instance's own effects, which no number of runs on it averages out

    def of(self, instance: int) -> Noise:
        return self.by_instance.get(instance, self.usual)


def estimate(
    found: Regression, sample: Sample, relevance: Floats, information: Floats, precision: Floats
) -> NoiseModel:
    """Estimates each instance's noise from the errors of a fit.

    `information` is the share of a run that each row is worth, and `precision` its weight before saturation.
    """
    weight = found.row_weights
    unfitted = (1 - _leverage(weight, float(found.determined.sum()))) * (1 - weight / sample.sums(weight)[sample.group])
    squares = sample.sums(information * found.errors**2)
    spreads = _spreads(squares, sample.sums(information * unfitted), _pooled_variance(found, relevance, information))
    worth = _responsiveness(sample, squares, found.offsets) / spreads[:-1] ** 2
    interaction = _interaction(found, sample)
    each = map(
        Noise, spreads[:-1].tolist(), worth.tolist(), (1 + interaction * sample.sums(precision)).tolist(), strict=True
    )
    return NoiseModel(
        dict(zip(sample.instances, each, strict=True)), Noise(spreads[-1], spreads[-1] ** -2), interaction
    )


def _pooled_variance(found: Regression, relevance: Floats, information: Floats) -> float:
    fitted = (found.determined.sum() + len(found.offsets)) * relevance.mean()
    freedom, squares = max(0.0, relevance @ information - fitted), relevance @ (information * found.errors**2)
    return max(float((squares + 10 * USUAL_SPREAD**2) / (freedom + 10)), LEAST_SPREAD**2)


def _leverage(weight: Floats, fitted: float) -> Floats:
    """Roughly how far the fit bends toward each row. In all, it does so by the number of weights that it determines."""
    scale = fitted / weight.sum()
    for _ in range(4):
        scale *= fitted / ((scale * weight / (1 + scale * weight)).sum() + 1e-12)
    return np.asarray(scale * weight / (1 + scale * weight))


def _spreads(squares: Floats, freedom: Floats, variance: float) -> Floats:
    """The noise level of each instance, from its squared errors, and last that of an instance not seen yet.

    How common each level is, is learnt too.
    """
    variances, usual = np.maximum(RATIOS * variance, min(variance, LEAST_VARIANCE)), SHARES / SHARES.sum()
    misfit = squares[:, None] / variances + freedom[:, None] * np.log(variances)
    likelihood, shares = np.exp(-0.5 * TEMPER * (misfit - misfit.min(1, keepdims=True))), usual
    for _ in range(ROUNDS):
        belief = likelihood * shares / (likelihood @ shares)[:, None]
        shares = (belief.sum(0) + PRIOR_INSTANCES * usual) / (len(belief) + PRIOR_INSTANCES)
    return np.asarray(np.exp(np.vstack([belief, shares]) @ np.log(variances) / 2))


def _responsiveness(sample: Sample, squares: Floats, intercepts: Floats) -> Floats:
    """The chance that settings matter on each instance.

    They may not where all runs tie, or where it is far quicker than most and the posterior explains nothing of them.
    """
    counts = sample.sums(sample.exact)
    apart = sample.y - (sample.sums(sample.y * sample.exact) / np.maximum(counts, 1))[sample.group]
    # A bound tells a run from the others only if it lies above them.
    raw, free = sample.sums(np.where(sample.exact, apart, np.maximum(apart, 0)) ** 2), np.maximum(counts - 1, 0)
    quick = (intercepts < intercepts.min() + 0.5) & (intercepts < np.median(intercepts) - 1)
    log_odds = TRIVIAL_LOG_ODDS + 0.5 * TEMPER * free * np.log((squares + 1e-9) / (raw + 1e-9))
    trivial = np.where(quick, 1 / (1 + np.exp(-np.clip(log_odds, -30, 30))), 0)
    return np.asarray(np.maximum(np.where(raw < 1e-9, 0.3**free, 1 - trivial), LEAST_WORTH))


def _interaction(found: Regression, sample: Sample) -> float:
    """How much instances differ in the settings that they want.

    It is judged by how far the errors on one instance pull the weights the same way.
    """
    weight, within = found.row_weights, found.within
    errors, total, lengths = found.errors * np.sqrt(weight), sample.sums(weight), np.einsum("ij,ij->i", within, within)
    pulls = sample.weighted_sums(within, errors)
    agreement = (pulls**2).sum(1) - sample.sums(lengths * errors**2)
    pairs = total**2 - sample.sums(weight**2)
    per_unit = (pairs / total).sum() * lengths.sum() / total.sum()
    return max(0.0, float((agreement / total).sum() / per_unit)) if per_unit > 1e-9 else 0.0
