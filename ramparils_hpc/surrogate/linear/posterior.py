"""A fitted model: effects of single values and of some pairs, with their uncertainty."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .data import Scale
from .encoding import Encoding, Floats, Levels
from .noise import NoiseModel

# A term is one parameter or a pair of them. Each has a block of weights, and a prior variance for that block.
Term = tuple[int, ...]
TOTAL_VARIANCE, PAIR_SHARE = 0.8, 0.12
USUAL_DEPARTURE = 0.05


def features(encoding: Encoding, term: Term, levels: Levels) -> Floats:
    if len(term) == 1:
        return np.asarray(encoding.bases[term[0]].take(levels[:, term[0]], 0))
    first, second = (encoding.pair_bases[p].take(levels[:, p], 0) for p in term)
    return np.asarray((first[:, :, None] * second[:, None, :]).reshape(len(levels), -1))


def usual_variance(encoding: Encoding, order: int = 1) -> float:
    """The usual variance of a term's weights. The more parameters there are, the less each is expected to matter."""
    return min(0.1, TOTAL_VARIANCE / len(encoding.names)) * PAIR_SHARE ** (order - 1)


@dataclass
class Posterior:
    """What the runs say about the model's weights.

    Weight 0 is the cost of departing from the start. Terms outside `blocks` still have their prior.
    """

    encoding: Encoding
    scale: Scale
    blocks: dict[Term, slice] = field(default_factory=dict)
    variances: dict[Term, float] = field(default_factory=dict)
    weights: Floats = field(default_factory=lambda: np.array([USUAL_DEPARTURE]))
    root: Floats = field(default_factory=lambda: np.zeros((1, 1)))  # of the weights' covariance
    intercepts: dict[int, float] = field(default_factory=dict)
    usual_intercept: float = 0.0
    rows: int = 0
    counts: dict[int, float] = field(default_factory=dict)  # of uncensored runs, by instance
    noise: NoiseModel = field(default_factory=NoiseModel)

    @property
    def pairs(self) -> list[Term]:
        return [term for term in self.blocks if len(term) == 2]

    def effects(self, weights: Floats) -> tuple[Floats, dict[Term, Floats]]:
        """For each row of weights: the effect of every level of every parameter, and a table for each pair."""
        encoding = self.encoding
        single = weights[:, :1] * encoding.departure
        tables: dict[Term, Floats] = {}
        for term, block in self.blocks.items():
            if len(term) == 1:
                p = term[0]
                single[:, encoding.offsets[p] : encoding.offsets[p + 1]] += weights[:, block] @ encoding.bases[p].T
            else:
                first, second = (encoding.pair_bases[p] for p in term)
                tables[term] = first @ weights[:, block].reshape(len(weights), first.shape[1], -1) @ second.T
        return single, tables

    @cached_property
    def _lookup(self) -> tuple[Floats, Floats, Levels]:
        single, tables = self.effects(self.weights[None])
        starts = np.cumsum([0, *(table.size for table in tables.values())])
        index = [(*term, table.shape[2], start) for (term, table), start in zip(tables.items(), starts, strict=False)]
        flat = np.concatenate([np.zeros(0), *(table.ravel() for table in tables.values())])
        return single[0], flat, np.array(index, dtype=int).reshape(-1, 4).T

    def predict(self, levels: Levels) -> Floats:
        """The predicted effect of one configuration or of rows of them, without the instance's intercept."""
        single, paired, (first, second, width, start) = self._lookup
        total = single[levels + self.encoding.offsets[:-1]].sum(-1)
        return np.asarray(total + paired[start + levels[..., first] * width + levels[..., second]].sum(-1))

    def intercept(self, instance: int) -> float:
        return self.intercepts.get(instance, self.usual_intercept)
