"""Finds the parameters that matter on some instances only, as a switch does that rescues a few timeouts.

The regression describes the typical instance, and takes such runs for outliers. So they show in its residuals.
"""

import numpy as np

from ..surrogate.linear.encoding import Levels
from .intervals import Floats

LEAST_EVIDENCE = 4.0  # standard errors; high, since every parameter is tested
MOST_FOUND = 5
RESOLUTION = 0.3  # of residuals; ranks would otherwise show up the model's slightest misfit


def uneven_variances(residuals: Floats, instances: Levels, levels: Levels) -> dict[int, float]:
    """For each such parameter, the variance that its values cause on an instance, averaged over the instances.

    Each array has a row for each run, and instances are numbered from 0. The clearest parameter is taken out of the
    residuals first, so that one which the search has merely changed along with it gets no credit.
    """
    found: dict[int, float] = {}
    while len(found) < min(MOST_FOUND, levels.shape[1]):
        ranks = _ranks(residuals, instances)
        evidence = {p: _evidence(ranks, instances, levels[:, p]) for p in range(levels.shape[1]) if p not in found}
        if evidence[best := max(evidence, key=evidence.__getitem__)] < LEAST_EVIDENCE:
            break
        means, _ = _cell_means(residuals, instances, levels[:, best])
        found[best], residuals = float(_variances(means, instances).mean()), residuals - means
    return found


def _ranks(values: Floats, instances: Levels) -> Floats:
    """Each value's place among those of its instance, up to a constant. Close values share their mean place."""
    places = np.unique((values / RESOLUTION).round(), return_inverse=True)[1]
    _, which, counts = np.unique(instances * len(values) + places, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[which])


def _cell_means(values: Floats, instances: Levels, levels: Levels) -> tuple[Floats, Levels]:
    """For each run, the mean of the runs with its instance and level. And for each instance, how many levels it has."""
    width = int(levels.max()) + 1
    cells, which = np.unique(instances * width + levels, return_inverse=True)
    return (np.bincount(which, values) / np.bincount(which))[which], np.bincount(cells // width)


def _variances(values: Floats, instances: Levels) -> Floats:
    counts = np.bincount(instances)
    return np.bincount(instances, (values - (np.bincount(instances, values) / counts)[instances]) ** 2) / counts


def _evidence(ranks: Floats, instances: Levels, levels: Levels) -> float:
    """The Kruskal-Wallis statistics of all instances, added up, in standard errors above what chance would give."""
    means, kinds = _cell_means(ranks, instances, levels)
    total, runs = _variances(ranks, instances), np.bincount(instances)
    varies = total > 0
    statistic = ((runs - 1) * _variances(means, instances))[varies] / total[varies]
    freedom = float((kinds - 1)[varies].sum())
    return float((statistic.sum() - freedom) / np.sqrt(2 * freedom)) if freedom else 0.0
