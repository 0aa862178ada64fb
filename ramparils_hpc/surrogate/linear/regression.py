"""Weighted Bayesian linear regression, with an intercept for each instance."""

from typing import NamedTuple

import numpy as np

from .data import Sample
from .encoding import Floats

INSTANCE_SPREAD = 1.5  # of the intercepts


class Regression(NamedTuple):
    weights: Floats
    covariance: Floats
    determined: Floats  # how far the data, and not the prior, sets each weight
    level: float  # the mean intercept
    offsets: Floats  # each instance's, from that
    errors: Floats
    row_weights: Floats
    within: Floats  # the features less their instance's mean, times the root of the row's weight


def regress(x: Floats, y: Floats, weight: Floats, sample: Sample, prior: Floats) -> Regression:
    """Bayesian linear regression. `prior` has the variance of each weight."""
    total, group = sample.sums(weight), sample.group
    mean_x = sample.weighted_sums(x, weight) / total[:, None]
    mean_y = sample.sums(y * weight) / total
    within = mean_x.astype(np.float32).take(group, 0)
    np.subtract(x, within, out=within)
    within *= np.sqrt(weight)[:, None].astype(np.float32)
    # With the intercepts integrated out, an instance's mean is one more row, and a noisy one.
    trust = 1 / (1 / total + INSTANCE_SPREAD**2)
    between_x, between_y = (means - trust @ means / trust.sum() for means in (mean_x, mean_y))
    gram = within.T @ within + (between_x.T * trust) @ between_x
    moment = ((y - mean_y[group]) * np.sqrt(weight)).astype(np.float32) @ within + (between_x.T * trust) @ between_y
    covariance = np.linalg.inv(gram + np.diag(1 / prior + 1e-5 * np.diag(gram)))
    weights = covariance @ moment
    left = mean_y - mean_x @ weights
    level = float(trust @ left / trust.sum())
    offsets = (left - level) * trust * INSTANCE_SPREAD**2
    errors = y - x @ weights.astype(np.float32) - level - offsets[group]
    determined = 1 - np.diag(covariance) / prior
    return Regression(weights, (covariance + covariance.T) / 2, determined, level, offsets, errors, weight, within)
