"""SMAC3 2.4 for peers.py: AlgorithmConfigurationFacade, deterministic, with adaptive capping and instance features.

Its other settings are its defaults, and it runs until the solver budget is spent. Two things can change its decisions:

- SMAC 2.4.1 trains its forest on the features' principal components, but predicts from the raw features. That fails
  for more than four features and is wrong for four. Here it predicts from the components.
- SMAC has no notion of a censored run: it takes any cost as exact. See `tune` for what a capped run is said to cost.

The rest only saves time: one thread, no saving after each run, `Forest`, `Selector`, `Racer` and `_identity`. The
trees grow depth first rather than best first, so they are other random draws of the same kind.
"""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

import ConfigSpace as cs
import numpy as np
from joblib import parallel_config
from smac import AlgorithmConfigurationFacade, Scenario
from smac.intensifier import Intensifier
from smac.main.config_selector import ConfigSelector
from smac.model.random_forest import RandomForest
from smac.runhistory import TrialValue
from threadpoolctl import threadpool_limits

if TYPE_CHECKING:
    from peers import Config, Problem

LEAST_CAP = 0.001  # seconds; SMAC's own cap can be zero or less


class Forest(RandomForest):
    """SMAC's forest, with its mean over the instances computed leaf by leaf rather than instance by instance.

    A leaf adds its value, times the share of the instances that fit it, to each configuration that fits it.
    """

    def _train(self, x: np.ndarray, y: np.ndarray) -> Forest:
        # SMAC's limit of 2**20 leaves never binds at its depth of 20, but makes each tree reserve room for them all.
        self._rf_opts["max_leaf_nodes"] = None
        super()._train(x, y)
        trees = [estimator.tree_ for estimator in self._rf.estimators_]
        boxes = [_leaves(tree) for tree in trees]
        low, high, value = map(np.concatenate, zip(*boxes, strict=True))
        if self._n_features:
            features = np.array(list(self._instance_features.values()))
            if self._apply_pca:
                features = self._pca.transform(self._scaler.transform(features))
            features = features.astype(np.float32)[:, None]
            value *= ((low[:, self._n_hps :] < features) & (features <= high[:, self._n_hps :])).all(2).mean(0)
        self._value, self._starts = value, np.cumsum([0, *(len(box[2]) for box in boxes[:-1])])
        # For each parameter and level, a bit for each leaf that admits it. The last level stands for "inactive".
        levels = [np.arange(parameter.size + 1)[:, None] for parameter in self._configspace.values()]
        self._fits = [np.packbits((low[:, n] < k) & (k <= high[:, n]), axis=1) for n, k in enumerate(levels)]
        return self

    def predict_marginalized(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        levels = np.nan_to_num(x, nan=-1).astype(int)
        bits = self._fits[0][levels[:, 0]]
        for n in range(1, self._n_hps):
            bits &= self._fits[n][levels[:, n]]
        rows, leaves = np.divmod(np.flatnonzero(np.unpackbits(bits).view(bool)), 8 * bits.shape[1])
        count = len(self._starts)
        cells = rows * count + np.searchsorted(self._starts, leaves, "right") - 1
        by_tree = np.bincount(cells, self._value[leaves], len(x) * count).reshape(-1, count)
        return by_tree.mean(1, keepdims=True), np.maximum(by_tree.var(1, keepdims=True), self._var_threshold)


def _leaves(tree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(low, high, value) for each leaf of a scikit-learn tree. A row x reaches the leaf with low < x <= high."""
    high = np.full((tree.node_count, tree.n_features), np.inf)
    low, nodes, is_leaf = -high, np.array([0]), tree.children_left < 0
    while len(nodes := nodes[~is_leaf[nodes]]):
        left, right = tree.children_left[nodes], tree.children_right[nodes]
        low[left] = low[right] = low[nodes]
        high[left] = high[right] = high[nodes]
        high[left, tree.feature[nodes]] = low[right, tree.feature[nodes]] = tree.threshold[nodes]
        nodes = np.r_[left, right]
    return low[is_leaf], high[is_leaf], tree.value[is_leaf, 0, 0]


class Selector(ConfigSelector):
    def _get_x_best(self, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """The same answer as SMAC's own, which asks the forest about one row at a time."""
        costs = self._model.predict_marginalized(rows)[0][:, 0]
        return rows[costs.argmin()], costs.min()


class Racer(Intensifier):
    """SMAC's intensifier, computing the cap that all runs of a batch share once rather than for each."""

    _batch = None

    def _get_adaptivecapping_budget(self, challenger: cs.Configuration, on_keys: list) -> float:
        if on_keys is not self._batch:
            self._batch, self._cap = on_keys, super()._get_adaptivecapping_budget(challenger, on_keys)
        return self._cap


def _identity(config: cs.Configuration) -> tuple[int, ...]:
    """A configuration's levels, remembered. ConfigSpace builds a dict or a text for each comparison or hash."""
    try:
        return config.levels
    except AttributeError:
        config.levels = tuple(np.fmax(config.get_array(), -1).astype(int).tolist())
        return config.levels


def _same(config: cs.Configuration, other: object) -> bool:
    return type(other) is cs.Configuration and _identity(config) == _identity(other)


def tune(problem: Problem, seed: int, capped: str = "cutoff") -> Config:
    """SMAC's last incumbent.

    `capped` is the cost of a run that its cap stopped before the cutoff. Each choice rejects the challenger, but they
    teach the forest different things. "cutoff" is irace's and crace's rule. "timeout" is the full penalty, so a near
    miss looks as bad as a real timeout. "cap" is just over the time spent, so any loser looks like the incumbent.
    """
    space = cs.ConfigurationSpace(seed=seed)
    for name, values in problem.domains.items():
        kind = cs.OrdinalHyperparameter if problem.ordinal(name) else cs.CategoricalHyperparameter
        space.add(kind(name, values, default_value=problem.default[name]))
    space.add([cs.InCondition(space[name], space[parent], on) for name, (parent, on) in problem.parents.items()])
    names = [str(index) for index in range(len(problem.instances))]
    features = None
    if problem.features is not None:
        features = dict(zip(names, np.asarray(problem.features, float).tolist(), strict=True))

    def decode(config: cs.Configuration) -> Config:
        return problem.active(lambda name: str(config[name]))

    with (
        tempfile.TemporaryDirectory() as folder,
        parallel_config("sequential"),
        threadpool_limits(1),
        patch.multiple(cs.Configuration, __eq__=_same, __hash__=lambda config: hash(_identity(config))),
        patch.multiple("smac.facade.algorithm_configuration_facade", RandomForest=Forest, Intensifier=Racer),
    ):
        scenario = Scenario(
            space,
            output_directory=Path(folder),
            deterministic=True,
            instances=names,
            instance_features=features,
            adaptive_capping=True,  # and no runtime_cutoff, which would limit the sum of the incumbent's runs
            n_trials=10**9,
            seed=seed,
        )
        tuner = AlgorithmConfigurationFacade(scenario, config_selector=Selector(scenario), logging_level=False)
        while problem.spent < problem.budget:
            trial = tuner.ask()
            cap = max(trial.additional_info["cutoff"], LEAST_CAP)
            seconds = problem.charge(decode(trial.config), int(trial.instance), cap)
            cost = problem.cost(seconds)
            if cap <= seconds < problem.cutoff:
                cost = {"cutoff": problem.cutoff, "timeout": problem.cost(problem.cutoff), "cap": 1.001 * cap}[capped]
            tuner.tell(trial, TrialValue(cost, seconds), save=False)
        return decode(tuner.intensifier.get_incumbent())
