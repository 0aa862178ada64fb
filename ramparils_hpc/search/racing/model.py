"""Fits the forecast: Bayesian linear regression with censoring, and an intercept for each instance.

Each term's prior variance is learnt too, so that dead parameters stop drawing runs. A fit is one step from the last.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from threadpoolctl import ThreadpoolController

from .encoding import Encoding, Floats, Levels
from .forecast import USUAL_DEPARTURE, USUAL_NOISE, Forecast, Term, features, usual_variance
from .sample import Observation, Sample, Scale

MAX_SINGLE_WEIGHTS, MAX_PAIR_WEIGHTS, ROWS_PER_PAIR_WEIGHT = 700, 400, 5
PAIR_CANDIDATES, LEAST_PAIR_EVIDENCE = 28, 0.8
# A few pairs matter far more than most.
STRONG_PAIR_VARIANCE, STRONG_PAIR_LOG_ODDS = 0.1, -2.0
PRIOR_STRENGTH = 0.7
INSTANCE_SPREAD, WORST = 1.5, 2.5  # on the log scale
# A run counts less for each step away from the centre, and for each other run of its configuration.
LOCALITY, REPEAT_DISCOUNT, LEAST_NOISE = 0.97, 0.02, 0.05

_Z = np.linspace(-5, 5, 201)
_HAZARD = np.exp(-(_Z**2) / 2) / np.array([math.erfc(z / math.sqrt(2)) for z in _Z]) * math.sqrt(2 / math.pi)
_BLAS = ThreadpoolController()


def fit(last: Forecast, observations: Sequence[Observation], scale: Scale, centre: Levels, emphasis: float) -> Forecast:
    """Runs near `centre` count most. `emphasis` is the power of an instance's runtime by which its runs count."""
    sample = Sample.of(observations, scale)
    with _BLAS.limit(limits=1):  # the other cores are the solvers'
        for _ in range(1 if len(observations) < 1.5 * last.rows else 3):
            last = _step(last, sample, scale, centre, emphasis)
    return last


def _step(last: Forecast, sample: Sample, scale: Scale, centre: Levels, emphasis: float) -> Forecast:
    encoding = last.encoding
    instances, starts, group = np.unique(sample.instances, return_index=True, return_inverse=True)
    effect = last.predict(sample.levels)
    guesses = np.add.reduceat(sample.y - effect, starts) / np.bincount(group)
    intercepts = np.array([last.intercepts.get(i, guess) for i, guess in zip(instances.tolist(), guesses, strict=True)])
    expected = effect + intercepts[group]
    # A crash or a timeout can be far out, and how far matters little.
    y = np.minimum(sample.y, last.predict(centre) + intercepts[group] + WORST) if last.rows else sample.y
    y, information = _uncensor(y, sample.censored, expected, last.noise)

    distance = (sample.levels != centre).sum(1)
    relevance = LOCALITY ** np.maximum(0, distance - np.median(distance)) / (1 + REPEAT_DISCOUNT * (sample.repeats - 1))
    if emphasis:
        hardness = np.exp(emphasis * np.minimum(intercepts[group] - np.median(intercepts), 2))
        relevance *= hardness * hardness.sum() / (hardness**2).sum()
    weight = relevance * information / last.noise**2

    terms = _singles(last, sample) + _pairs(last, sample, weight, y - expected)
    departure = encoding.departure[sample.levels + encoding.offsets[:-1]].sum(1, dtype=np.float32)
    columns = [departure[:, None], *(features(encoding, term, sample.levels) for term in terms)]
    sizes = [block.shape[1] for block in columns]
    prior = [last.variances.get(term, usual_variance(encoding, len(term))) for term in terms]
    x = np.hstack(columns)
    y = y - USUAL_DEPARTURE * departure
    weights, covariance, level, offsets = _regress(x, y, weight, starts, np.repeat([0.05**2, *prior], sizes))

    edges = np.cumsum(sizes).tolist()
    blocks = {term: slice(a, b) for term, a, b in zip(terms, edges, edges[1:], strict=False)}
    determined = 1 - np.diag(covariance) / np.repeat([0.05**2, *prior], sizes)
    squares = information * (y - x @ weights - level - offsets[group]) ** 2
    freedom = max(0.0, (relevance * information).sum() - (determined.sum() + len(starts)) * relevance.mean())
    noise = math.sqrt(((relevance * squares).sum() + 10 * USUAL_NOISE**2) / (freedom + 10))
    weights[0] += USUAL_DEPARTURE
    return Forecast(
        encoding,
        scale,
        blocks,
        {t: v for t, v in last.variances.items() if len(t) == 1} | _variances(encoding, blocks, weights, determined),
        weights,
        np.linalg.cholesky(covariance),
        dict(zip(instances.tolist(), (level + offsets).tolist(), strict=True)),
        level,
        max(noise, LEAST_NOISE),
        len(y),
        Counter(np.delete(sample.instances, sample.censored).tolist()),
    )


def _uncensor(y: Floats, rows: Levels, expected: Floats, noise: float) -> tuple[Floats, Floats]:
    """A Newton step of Tobit regression: a stand-in value for each bound, and the share of a run that it is worth."""
    z = np.clip((y[rows] - expected[rows]) / noise, -5, 5)
    hazard = np.interp(z, _Z, _HAZARD)
    y, information = y.copy(), np.ones(len(y))
    information[rows] = np.clip(hazard * (hazard - z), 1e-4, 1)
    y[rows] = np.maximum(y[rows], expected[rows] + noise / (hazard - z))
    return y, information


def _regress(
    x: Floats, y: Floats, weight: Floats, starts: Levels, prior: Floats
) -> tuple[Floats, Floats, float, Floats]:
    """The weights and their covariance, the mean intercept, and each instance's offset from it."""
    total = np.add.reduceat(weight, starts)
    mean_x = np.add.reduceat(x * weight[:, None].astype(np.float32), starts) / total[:, None]
    mean_y = np.add.reduceat(y * weight, starts) / total
    counts = np.diff([*starts, len(y)])
    within = (x - np.repeat(mean_x.astype(np.float32), counts, axis=0)) * np.sqrt(weight)[:, None].astype(np.float32)
    # With the intercepts integrated out, an instance's mean is one more row, and a noisy one.
    trust = 1 / (1 / total + INSTANCE_SPREAD**2)
    between_x, between_y = (means - trust @ means / trust.sum() for means in (mean_x, mean_y))
    gram = within.T @ within + (between_x.T * trust) @ between_x
    moment = within.T @ ((y - np.repeat(mean_y, counts)) * np.sqrt(weight)) + (between_x.T * trust) @ between_y
    covariance = np.linalg.inv(gram + np.diag(1 / prior + 1e-5 * np.diag(gram)))
    weights = covariance @ moment
    left = mean_y - mean_x @ weights
    level = float(trust @ left / trust.sum())
    return weights, (covariance + covariance.T) / 2, level, (left - level) * trust * INSTANCE_SPREAD**2


def _variances(encoding: Encoding, blocks: dict[Term, slice], weights: Floats, determined: Floats) -> dict[Term, float]:
    """MacKay's update, drawn toward the usual so that no term is written off for good."""
    return {
        term: float(
            (weights[block] @ weights[block] + PRIOR_STRENGTH * usual_variance(encoding, len(term)))
            / (max(0.0, determined[block].sum()) + PRIOR_STRENGTH)
        )
        for term, block in blocks.items()
    }


def _by_importance(last: Forecast, sample: Sample) -> list[int]:
    """The parameters that vary in the sample. Those that were left out last time get their turn."""
    varied = np.flatnonzero((sample.levels != sample.levels[0]).any(0) & (last.encoding.sizes > 1)).tolist()
    return sorted(varied, key=lambda p: -last.variances.get((p,), usual_variance(last.encoding)))


def _singles(last: Forecast, sample: Sample) -> list[Term]:
    ranked = _by_importance(last, sample)
    sizes = np.cumsum([last.encoding.bases[p].shape[1] for p in ranked])
    return [(p,) for p in ranked[: np.searchsorted(sizes, MAX_SINGLE_WEIGHTS, "right")]]


def _pairs(last: Forecast, sample: Sample, weight: Floats, residual: Floats) -> list[Term]:
    """The pairs of parameters that would explain the most of what is left."""
    room = min(MAX_PAIR_WEIGHTS, len(weight) // ROWS_PER_PAIR_WEIGHT)
    chosen = sorted(_by_importance(last, sample)[:PAIR_CANDIDATES])
    if len(chosen) < 2 or room < 10:
        return []
    columns = [last.encoding.pair_bases[p][sample.levels[:, p]] for p in chosen]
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
