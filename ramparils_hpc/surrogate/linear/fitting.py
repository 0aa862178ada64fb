"""Fits the posterior: Bayesian linear regression with censoring, and an intercept for each instance.

Each term's prior variance is learnt too, so that dead parameters stop drawing runs. A fit is one step from the last.
"""

import math
from collections.abc import Sequence

import numpy as np
from threadpoolctl import ThreadpoolController

from ..base import Observation
from . import noise
from .data import Sample, Scale
from .encoding import Encoding, Floats, Levels
from .posterior import USUAL_DEPARTURE, Posterior, Term, features, usual_variance
from .regression import Regression, regress

MAX_SINGLE_WEIGHTS, MAX_PAIR_WEIGHTS, ROWS_PER_PAIR_WEIGHT = 700, 400, 5
PAIR_CANDIDATES, LEAST_PAIR_EVIDENCE = 28, 0.8
# A few pairs matter far more than most.
STRONG_PAIR_VARIANCE, STRONG_PAIR_LOG_ODDS = 0.1, -2.0
PRIOR_STRENGTH = 0.7
WORST = 2.5  # on the log scale
# A run counts less for each step away from the centre, and for each other run of its configuration.
LOCALITY, REPEAT_DISCOUNT = 0.97, 0.02

_Z = np.linspace(-5, 5, 201)
_HAZARD = np.exp(-(_Z**2) / 2) / np.array([math.erfc(z / math.sqrt(2)) for z in _Z]) * math.sqrt(2 / math.pi)
_BLAS = ThreadpoolController()


def fit(
    last: Posterior, observations: Sequence[Observation], scale: Scale, centre: Levels, emphasis: float
) -> Posterior:
    """Fits the model to the runs.

    Runs near `centre` count most. `emphasis` is the power of an instance's runtime by which its runs count.
    """
    sample = Sample.of(observations, scale)
    with _BLAS.limit(limits=1):  # the other cores are the solvers'
        for _ in range(1 if len(observations) < 1.5 * last.rows else 3):
            last = _step(last, sample, scale, centre, emphasis)
    return last


def _step(last: Posterior, sample: Sample, scale: Scale, centre: Levels, emphasis: float) -> Posterior:
    encoding, group = last.encoding, sample.group
    effect = last.predict(sample.levels)
    guesses = sample.sums(sample.y - effect) / np.bincount(group)
    intercepts = np.array([last.intercepts.get(i, guess) for i, guess in zip(sample.instances, guesses, strict=True)])
    expected = effect + intercepts[group]
    # A crash or a timeout can be far out, and how far matters little.
    y = np.minimum(sample.y, last.predict(centre) + intercepts[group] + WORST) if last.rows else sample.y
    spreads, precisions, _ = np.array([last.noise.of(instance) for instance in sample.instances])[group].T
    y, information = _uncensor(y, sample.censored, expected, spreads[sample.censored])
    relevance = _relevance(sample, centre, emphasis, intercepts)
    precision = relevance * information * precisions
    weight = precision / (1 + last.noise.interaction * sample.sums(precision))[group]

    terms = _singles(last, sample) + _pairs(last, sample, weight, y - expected)
    departure = encoding.departure[sample.levels + encoding.offsets[:-1]].sum(1, dtype=np.float32)
    columns = [departure[:, None], *(features(encoding, term, sample.levels) for term in terms)]
    sizes = [block.shape[1] for block in columns]
    prior = [last.variances.get(term, usual_variance(encoding, len(term))) for term in terms]
    found = regress(
        np.hstack(columns), y - USUAL_DEPARTURE * departure, weight, sample, np.repeat([0.05**2, *prior], sizes)
    )
    found.weights[0] += USUAL_DEPARTURE

    edges = np.cumsum(sizes).tolist()
    blocks = {term: slice(a, b) for term, a, b in zip(terms, edges, edges[1:], strict=False)}
    return Posterior(
        encoding,
        scale,
        blocks,
        {t: v for t, v in last.variances.items() if len(t) == 1} | _variances(encoding, blocks, found),
        found.weights,
        np.linalg.cholesky(found.covariance),
        dict(zip(sample.instances, (found.level + found.offsets).tolist(), strict=True)),
        found.level,
        len(y),
        dict(zip(sample.instances, sample.sums(sample.exact).tolist(), strict=True)),
        noise.estimate(found, sample, relevance, information, precision),
    )


def _relevance(sample: Sample, centre: Levels, emphasis: float, intercepts: Floats) -> Floats:
    distance = (sample.levels != centre).sum(1)
    relevance = LOCALITY ** np.maximum(0, distance - np.median(distance)) / (1 + REPEAT_DISCOUNT * (sample.repeats - 1))
    hardness = np.exp(emphasis * np.minimum(intercepts[sample.group] - np.median(intercepts), 2))
    return np.asarray(relevance * hardness * hardness.sum() / (hardness**2).sum())


def _uncensor(y: Floats, rows: Levels, expected: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """A Newton step of Tobit regression: a stand-in value for each bound, and the share of a run that it is worth."""
    z = np.clip((y[rows] - expected[rows]) / spread, -5, 5)
    hazard = np.interp(z, _Z, _HAZARD)
    y, information = y.copy(), np.ones(len(y))
    information[rows] = np.clip(hazard * (hazard - z), 1e-4, 1)
    y[rows] = np.maximum(y[rows], expected[rows] + spread / (hazard - z))
    return y, information


def _variances(encoding: Encoding, blocks: dict[Term, slice], found: Regression) -> dict[Term, float]:
    """The prior variance of each term's weights, by MacKay's update.

    It is drawn toward the usual variance, so that no term is written off for good.
    """
    weights, determined = found.weights, found.determined
    return {
        term: float(
            (weights[block] @ weights[block] + PRIOR_STRENGTH * usual_variance(encoding, len(term)))
            / (max(0.0, float(determined[block].sum())) + PRIOR_STRENGTH)
        )
        for term, block in blocks.items()
    }


def _by_importance(last: Posterior, sample: Sample) -> list[int]:
    """The parameters that vary in the sample. Those that were left out last time get their turn."""
    varied = np.flatnonzero((sample.levels != sample.levels[0]).any(0) & (last.encoding.sizes > 1)).tolist()
    return sorted(varied, key=lambda p: -last.variances.get((p,), usual_variance(last.encoding)))


def _singles(last: Posterior, sample: Sample) -> list[Term]:
    ranked = _by_importance(last, sample)
    sizes = np.cumsum([last.encoding.bases[p].shape[1] for p in ranked])
    return [(p,) for p in ranked[: np.searchsorted(sizes, MAX_SINGLE_WEIGHTS, "right")]]


def _pairs(last: Posterior, sample: Sample, weight: Floats, residual: Floats) -> list[Term]:
    """The pairs of parameters that would explain the most of what is left."""
    room = min(MAX_PAIR_WEIGHTS, len(weight) // ROWS_PER_PAIR_WEIGHT)
    chosen = sorted(_by_importance(last, sample)[:PAIR_CANDIDATES])
    if len(chosen) < 2 or room < 10:
        return []
    columns = [last.encoding.pair_bases[p].take(sample.levels[:, p], 0) for p in chosen]
    edges = np.cumsum([0, *(block.shape[1] for block in columns)])
    z, weight = np.hstack(columns), weight.astype(np.float32)
    z -= weight @ z / weight.sum()
    signal = (z.T * (weight * residual.astype(np.float32))) @ z
    precision = (z.T**2 * weight) @ z**2
    span = {p: slice(a, b) for p, a, b in zip(chosen, edges, edges[1:], strict=False)}
    for term in last.pairs:
        if all(p in span for p in term):  # what it explains already is not in the residual
            block = span[term[0]], span[term[1]]
            signal[block] += precision[block] * last.weights[last.blocks[term]].reshape(precision[block].shape)
    evidence = np.full((len(chosen), len(chosen)), -np.inf)
    for variance, log_odds in ((usual_variance(last.encoding, 2), 0), (STRONG_PAIR_VARIANCE, STRONG_PAIR_LOG_ODDS)):
        each = (signal**2 / (precision + 1 / variance) - np.log1p(variance * precision)) / 2
        evidence = np.maximum(evidence, np.add.reduceat(np.add.reduceat(each, edges[:-1], 0), edges[:-1], 1) + log_odds)
    pairs: list[Term] = []
    for a, b in sorted(zip(*np.triu_indices(len(chosen), 1), strict=True), key=lambda at: -evidence[at]):
        room -= columns[a].shape[1] * columns[b].shape[1]
        if room < 0 or evidence[a, b] < LEAST_PAIR_EVIDENCE:
            break
        pairs.append((chosen[a], chosen[b]))
    return pairs
