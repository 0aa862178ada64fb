"""The surrogate's terms, fitted again for measuring: by how much do two configurations differ, and how sure is that?

The search's fit is tuned for proposing, and leans on its priors. This one has weak priors, and errors with the tails
of real runtimes:

    y(c, i) = level(i) + x(c) . w + spread * e,    where e has the logistic distribution

For a capped run or a timeout, the likelihood is that of y being over its bound.
"""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from ..base import Observation
from . import fitting
from .data import Sample, Scale
from .encoding import Encoding, Floats, Levels
from .posterior import Posterior, Term, features
from .regression import regress

SEARCH_FITS, STEPS = 2, 12
PRIOR_VARIANCES = {1: 0.5, 2: 0.05}  # by the number of parameters in a term; each is a starting point, and is learnt
LEAST_SPREAD, LONGEST_STEP = 0.005, 3.0
REPEAT_DISCOUNT = 0.05  # a configuration's runs share whatever the model misses about it


class Contrasts:
    def __init__(
        self, encoding: Encoding, observations: Sequence[Observation], scale: Scale, y: Floats, centre: Levels
    ) -> None:
        """`y` has a value for each observation, on a scale on which effects add up and are seldom much over 1."""
        posterior = Posterior(encoding, scale)
        for _ in range(SEARCH_FITS):  # these choose the terms
            posterior = fitting.fit(posterior, observations, scale, centre, 0.0)
        self.encoding, self.terms = encoding, list(posterior.blocks)
        order = sorted(range(len(y)), key=lambda row: observations[row].instance)  # that of a Sample
        exact = np.array([not observations[row].capped for row in order], dtype=float)
        self.sample = Sample.of(observations, scale)._replace(y=y[order], exact=exact)
        self._configs = np.unique([observations[row].config_id for row in order], return_inverse=True)[1]
        self.blocks = {term: slice(block.start - 1, block.stop - 1) for term, block in posterior.blocks.items()}
        if self.terms:
            with threadpool_limits(1):
                self._fit(self.design(self.sample.levels))

    def design(self, levels: Levels) -> Floats:
        return np.hstack([features(self.encoding, term, levels) for term in self.terms])

    def _fit(self, x: Floats) -> None:
        """Newton's method, with the spread and the prior variances updated between its steps."""
        sample = self.sample
        share = 1 / (1 + REPEAT_DISCOUNT * (sample.repeats - 1))
        variances = {term: PRIOR_VARIANCES[len(term)] for term in self.terms}
        sizes = [block.stop - block.start for block in self.blocks.values()]
        expected = (sample.sums(sample.y) / np.bincount(sample.group))[sample.group]
        spread = max(float(np.abs(sample.y - expected).mean()), 0.2)
        for step in range(STEPS + 1):
            z, slope, curvature = _logistic(sample, expected, spread)
            # Far from the data a Newton step overshoots. Only the last pass, for the covariance, is undamped.
            damped = np.maximum(curvature, np.abs(slope) / np.maximum(np.abs(z), LONGEST_STEP) * (step < STEPS)) + 1e-6
            target, prior = expected + spread * slope / damped, np.repeat(list(variances.values()), sizes)
            found = regress(x, target, share * damped / spread**2, sample, prior)
            if step == STEPS:
                break
            self.weights, expected = found.weights, target - found.errors
            variances = {
                term: float(self.weights[at] @ self.weights[at] + PRIOR_VARIANCES[len(term)])
                / (max(0.0, float(found.determined[at].sum())) + 1)
                for term, at in self.blocks.items()
            }
            z, slope, _ = _logistic(sample, expected, spread)
            fitted = float(found.determined.sum()) + len(sample.instances)
            freedom = max(sample.exact.sum() - fitted * sample.exact.mean(), 0.05 * len(z), 1.0)
            spread = max(spread * float(np.clip((z @ slope + 1) / freedom, 0.05, 4)) ** 0.7, LEAST_SPREAD)
        # A censored run is expected to lie beyond its bound by the logistic distribution's mean excess.
        beyond = np.logaddexp(0, -z.clip(-30, 30)) * (1 + np.exp(z.clip(-30, 30)))
        self.residuals: Floats = spread * (z + (1 - sample.exact) * beyond)  # in the order of `sample`
        pulls = found.within * (share * slope / spread / np.sqrt(found.row_weights))[:, None]
        self._covariances = [found.covariance]
        for clusters in (self._configs, sample.group):
            sums = np.zeros((clusters.max() + 1, x.shape[1]))
            np.add.at(sums, clusters, pulls)
            influence = sums @ found.covariance
            self._covariances.append(influence.T @ influence)

    def estimate(self, rows: Floats, term: Term | None = None) -> tuple[Floats, Floats]:
        """Each row of features times the weights, or those of one term, and the standard error of that.

        The error is the largest of three: the model's own, and those that allow for errors that are shared by the runs
        of one configuration or by the runs on one instance.
        """
        at = self.blocks[term] if term else slice(None)
        variances = [((rows @ covariance[at, at]) * rows).sum(1) for covariance in self._covariances]
        return rows @ self.weights[at], np.sqrt(np.maximum(np.max(variances, 0), 0))


def _logistic(sample: Sample, expected: Floats, spread: float) -> tuple[Floats, Floats, Floats]:
    """Each run's error in spreads, and the slope and the curvature of its log-likelihood in the expected value."""
    z = (sample.y - expected) / spread
    above = (1 + np.tanh(z / 2)) / 2
    return z, (1 + sample.exact) * above - sample.exact, (1 + sample.exact) * above * (1 - above)
