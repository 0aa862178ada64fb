"""Stand-in solvers that replay runtimes which were measured on real ones.

A matrix has a real runtime for each of some hundred configurations on every instance; see `measure.py`. Boosted trees
predict a new configuration's profile over the instances. Each run then returns what one of the three measured
configurations nearest to that profile really took on that instance. So timeouts, heavy tails and hard instances are
real, and nothing beats the best that was measured.
"""

import json
import zlib
from functools import lru_cache
from pathlib import Path

import numpy as np
from landscape import Conditional

CUTOFF, PENALTY = 300.0, 10
START_UP = 0.1  # seconds that every run costs, so that none is free
COMPONENTS, NEAREST = 6, 3
DEFAULT_WEIGHT = 10  # the default may lie far from the sample, and should replay as itself
TREES = {"n_estimators": 200, "max_depth": 5, "learning_rate": 0.06, "subsample": 0.7, "max_features": 0.3}


def penalised(seconds: np.ndarray) -> np.ndarray:
    return np.where(seconds >= CUTOFF, PENALTY * CUTOFF, seconds)


class Boosted:
    """scikit-learn's boosted trees, one model for each column of y. Its own `predict` takes 20 times as long a row."""

    def __init__(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        from sklearn.ensemble import GradientBoostingRegressor

        models = [GradientBoostingRegressor(**TREES, random_state=0).fit(x, column, weight) for column in y.T]
        trees = [tree.tree_ for model in models for tree in model.estimators_[:, 0]]
        self._base = np.array([model.init_.constant_.item() for model in models])
        self._roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        self._feature, self._threshold, self._value, left, right = (
            np.concatenate([getattr(tree, name).ravel() for tree in trees])
            for name in ("feature", "threshold", "value", "children_left", "children_right")
        )
        root = np.repeat(self._roots, [tree.node_count for tree in trees])
        self._children = np.where(
            left < 0, np.arange(len(left)), np.array([left, right]) + root
        )  # a leaf leads to itself

    def predict(self, row: np.ndarray) -> np.ndarray:
        nodes = self._roots
        for _ in range(TREES["max_depth"]):
            nodes = self._children[(row[self._feature[nodes]] > self._threshold[nodes]).astype(int), nodes]
        return self._base + TREES["learning_rate"] * self._value[nodes].reshape(len(self._base), -1).sum(1)


class Matrix(Conditional):
    def __init__(self, path: Path) -> None:
        from sklearn.decomposition import PCA

        data = np.load(path)
        space = json.loads(str(data["space"]))
        self.domains, self.parents, self.ordered = space["domains"], space["parents"], space["ordered"]
        self.features, self.feature_names = data["features"], space["features"]  # instances x features
        self.seconds = np.minimum(data["centiseconds"] / 100 + START_UP, CUTOFF)  # configurations x instances
        self.measured = [
            {name: values[level] for (name, values), level in zip(self.domains.items(), row, strict=True)}
            for row in data["levels"]
        ]
        self.default = self.measured[0]
        self._profiles = PCA(COMPONENTS, random_state=0).fit_transform(np.log(penalised(self.seconds)))
        x = np.array([self._encode(self.active(config)) for config in self.measured])
        self._model = Boosted(x, self._profiles, np.r_[DEFAULT_WEIGHT, np.ones(len(x) - 1)])

    def _encode(self, active: dict[str, str]) -> np.ndarray:
        row = []
        for name, values in self.domains.items():
            level = values.index(active.get(name, self.default[name]))
            row += [level] if name in self.ordered else [level == k for k in range(len(values))]
        return np.array(row, dtype=np.float32)

    def runtimes(self, config: dict[str, str]) -> np.ndarray:
        """On every instance. CUTOFF stands for a timeout."""
        return _replay(self, tuple(self.active(config).items()))

    def split(self, seed: int) -> tuple[list[int], list[int]]:
        """The training and the test instances."""
        order = np.random.default_rng(seed).permutation(self.seconds.shape[1]).tolist()
        return order[::2], order[1::2]


@lru_cache(4096)
def _replay(matrix: Matrix, active: tuple[tuple[str, str], ...]) -> np.ndarray:
    profile = matrix._model.predict(matrix._encode(dict(active)))
    rows = np.argsort(((matrix._profiles - profile) ** 2).sum(1))[:NEAREST]
    count = matrix.seconds.shape[1]
    picks = np.random.default_rng(zlib.crc32(rows.tobytes())).choice(rows, size=count)
    return matrix.seconds[picks, np.arange(count)]
