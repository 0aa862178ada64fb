"""Boosted trees that learn what the linear model misses: above all, that instances want different settings.

    y(c, i) = linear(c, i) + trees(c's values, c's linear effect, what is known of i)

Of an instance they know its level, what it costs the incumbent, and the user's features. Where runs are few, the trees
are near zero and the linear model stands. They only suggest configurations, by an evolutionary search on the sum of
the predicted costs.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from random import Random

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import ThreadpoolController

from ...space.model import Config
from ..base import Advice, Lead, Observation
from .encoding import Floats, Levels
from .posterior import Posterior
from .sampling import decode, shown_levels

# These limits keep a fit and its search to about a third of a second. The most important parameters are taken, and the
# principal components of the features.
ROWS, PARAMETERS, COMPONENTS = 3000, 40, 6
BOOSTING = {"max_iter": 30, "max_leaf_nodes": 12, "learning_rate": 0.2, "min_samples_leaf": 8, "l2_regularization": 8}
MOST_CATEGORIES = 250  # scikit-learn takes no more
BEYOND = 0.5  # a capped run is taken to have needed this much more, on the log scale, or else what was predicted
WORST = 3.0  # a larger error of the linear model counts as this much
INSTANCES, CANDIDATES, ROUNDS, SURVIVORS, INHERITED = 24, 150, 4, 12, 0.7  # of the search
TOLL = 0.01  # the least that a change must gain
VETO = 0.1  # a change is vetoed if it alone makes the incumbent this much worse
TRUST = 0.7  # the best of many predictions is too good, so only this share of the correction is believed

_THREADS = ThreadpoolController()


class Trees:
    def __init__(
        self,
        posterior: Posterior,
        observations: Sequence[Observation],
        describe: Callable[[int], Sequence[float]],
        costs: Mapping[int, float],
        rng: Random,
    ) -> None:
        """Fits the trees. `costs` has the incumbent's, by instance."""
        self._posterior, self._costs, self._rng = posterior, costs, rng
        self._generator, encoding = np.random.default_rng(rng.getrandbits(64)), posterior.encoding
        # The few runs on hard instances matter most, so it is the instances with many runs that lose some.
        counts = Counter(row.instance for row in observations)
        rows = sorted(observations, key=lambda row: rng.random() * counts[row.instance])[:ROWS]
        self._chosen = sorted(range(len(encoding.names)), key=lambda p: -posterior.variances.get((p,), 0))[:PARAMETERS]
        instances = sorted({*counts, *costs})
        known = np.array([[posterior.intercept(instance), costs.get(instance, math.nan)] for instance in instances])
        self._described = dict(
            zip(instances, np.hstack([known, components(list(map(describe, instances)))]), strict=True)
        )

        levels = np.array([row.features for row in rows])
        y = np.array([posterior.scale(row.instance, row.cost) - posterior.intercept(row.instance) for row in rows])
        y -= posterior.predict(levels)
        y = np.where([row.capped for row in rows], np.maximum(y + BEYOND, 0), y).clip(-WORST, WORST)
        x = self._design(levels, np.array([self._described[row.instance] for row in rows]))
        self._columns = np.flatnonzero(~np.isnan(x).all(0))  # scikit-learn refuses a column with no value
        unordered = [
            column
            for column, p in enumerate(self._chosen)
            if not encoding.parameters[p].ordered and 2 < encoding.sizes[p] < MOST_CATEGORIES
        ]
        self._model = HistGradientBoostingRegressor(
            **BOOSTING, categorical_features=unordered or None, early_stopping=False, random_state=0
        )
        with _THREADS.limit(limits=1):  # the other cores are the solvers'
            self._model.fit(x[:, self._columns], y)

    def _design(self, levels: Levels, described: Floats) -> Floats:
        return np.hstack([levels[:, self._chosen], self._posterior.predict(levels)[:, None], described])

    def predict(self, levels: Levels, instances: Sequence[int]) -> Floats:
        """The effect of each row of levels on each instance, without the instance's level."""
        shown = np.repeat(shown_levels(self._posterior.encoding, levels), len(instances), 0)
        x = self._design(shown, np.tile([self._described[instance] for instance in instances], (len(levels), 1)))
        with _THREADS.limit(limits=1):
            effects = self._model.predict(x[:, self._columns]) + x[:, len(self._chosen)]
        return np.asarray(effects).reshape(len(levels), -1)

    def _scorer(self, home: Levels, *, is_summed: bool) -> Callable[[Levels], Floats]:
        """A function for how much worse than `home` each row of levels is, on a sample of the instances."""
        odds = np.sqrt(np.array(list(self._costs.values())) + 1e-9)
        picks = self._generator.choice(len(odds), INSTANCES, p=odds / odds.sum())
        instances, weights = np.array(list(self._costs))[picks].tolist(), odds[picks] / odds[picks].sum()
        base = self.predict(home[None], instances)

        def score(levels: Levels) -> Floats:
            changes = self.predict(levels, instances) - base
            return np.asarray(np.log(np.exp(changes.clip(-20, 20)) @ weights) if is_summed else changes @ weights)

        return score

    def advise(self, incumbent: Config, starts: Sequence[Config], *, is_summed: bool) -> Advice:
        """Breeds leads from the incumbent and `starts`, and checks each change that the first of those makes.

        If `is_summed`, effects are log runtimes, and each instance counts by its cost. Otherwise all count alike.
        """
        posterior, encoding = self._posterior, self._posterior.encoding
        home = encoding.levels(incumbent.values)
        score = self._scorer(home, is_summed=is_summed)
        population = np.array([home, *(encoding.levels(config.values) for config in starts)])
        changed, favoured = np.flatnonzero(population[1] != home), population[1]
        singly = score(np.vstack([np.where(np.arange(len(home)) == changed[:, None], favoured, home), home]))
        vetoes = {(encoding.names[p], encoding.values[p][favoured[p]]) for p in changed[singly[:-1] > VETO].tolist()}
        for _ in range(ROUNDS):
            population = np.unique(np.vstack([population, self._breed(population)]), axis=0)
            scores = score(population)
            best = np.argsort(scores + TOLL * (population != home).sum(1))[:SURVIVORS]
            population, scores = population[best], scores[best]
        leads, standard = [], posterior.predict(encoding.levels(incumbent.active))
        for levels, gain in zip(population[scores < 0], scores[scores < 0], strict=True):
            config = decode(encoding, incumbent, home, levels, self._rng)
            linear_gain = posterior.predict(encoding.levels(config.active)) - standard
            leads.append(Lead(config, TRUST * float(gain - linear_gain)))
        return Advice(leads, vetoes)

    def _breed(self, population: Levels) -> Levels:
        """Each child has most values from one parent, the rest from another, and one at random."""
        generator = self._generator
        first, second = population[generator.integers(len(population), size=(2, CANDIDATES))]
        children = np.where(generator.random(first.shape) < INHERITED, first, second)
        mutated = generator.choice(self._chosen, CANDIDATES)
        children[np.arange(CANDIDATES), mutated] = generator.integers(self._posterior.encoding.sizes[mutated])
        return np.asarray(children)


def components(features: Sequence[Sequence[float]]) -> Floats:
    """The features, or their leading principal components if there are many. An empty row gives NaNs."""
    width = max(map(len, features))
    table = np.array([row or [math.nan] * width for row in features], dtype=float).reshape(len(features), width)
    if width <= COMPONENTS:
        return table
    # Features span many orders of magnitude, so each is replaced by its rank. A missing one counts as the average.
    ranks = np.array([np.searchsorted(np.sort(column), column) for column in table.T]).T
    centred = np.ma.masked_array(ranks, np.isnan(table)).anom(0).filled(0)
    directions = np.linalg.svd(centred, full_matrices=False)[2][:COMPONENTS]
    return np.asarray(np.where(np.isnan(table).all(1)[:, None], math.nan, centred @ directions.T))
