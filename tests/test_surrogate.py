"""The linear surrogate's numerics, against answers that are known in closed form."""

import math
from random import Random
from statistics import NormalDist

import numpy as np
import pytest
from virtual import scenario

from ramparils_hpc.history.objective import Objective
from ramparils_hpc.space.parse import parse_space
from ramparils_hpc.surrogate.base import RESOLUTION, Observation
from ramparils_hpc.surrogate.linear import fitting
from ramparils_hpc.surrogate.linear.data import Sample, Scale
from ramparils_hpc.surrogate.linear.encoding import Encoding
from ramparils_hpc.surrogate.linear.model import LinearSurrogate
from ramparils_hpc.surrogate.linear.regression import INSTANCE_SPREAD, regress

RUNTIME, QUALITY = Objective.of(scenario()), Objective.of(scenario(run_obj="quality"))
SPACE = parse_space("".join(f"{name} {{off, on}} [off]\n" for name in "abcd"), "-")


def test_the_regression_equals_the_textbook_posterior_with_explicit_intercepts():
    rng, rows, instances = np.random.default_rng(0), 60, 5
    x, group = rng.normal(size=(rows, 3)).astype(np.float32), np.sort(np.arange(rows) % instances)
    y, weight, prior = rng.normal(size=rows) + group, rng.uniform(0.5, 2, rows), np.array([0.1, 1, 10])
    sample = Sample.of([Observation("", np.zeros(1), int(i), 1, False) for i in group], Scale(RUNTIME, 9))
    found = regress(x, y, weight, sample, prior)

    design = np.hstack([x, np.eye(instances)[group], np.ones((rows, 1))])
    precision = np.diag([*1 / prior, *[INSTANCE_SPREAD**-2] * instances, 0])
    covariance = np.linalg.inv(design.T * weight @ design + precision)
    mean = covariance @ (design.T * weight) @ y
    assert [*found.weights, *found.offsets, found.level] == pytest.approx(mean, abs=1e-4)
    assert found.covariance == pytest.approx(covariance[:3, :3], abs=1e-5)


@pytest.mark.parametrize("z", [-1.0, 0.0, 1.5])
def test_a_bound_pulls_on_the_fit_as_the_censored_likelihood_does(z):
    """The slope and curvature of log P(y > bound) in the mean are h / s and -h (h - z) / s^2, for the hazard h."""
    spread, normal = 0.5, NormalDist()
    hazard = normal.pdf(z) / (1 - normal.cdf(z))
    y, information = fitting._uncensor(np.array([z * spread]), np.array([0]), np.zeros(1), np.array([spread]))
    assert information[0] == pytest.approx(hazard * (hazard - z), rel=1e-3)
    assert information[0] * y[0] / spread**2 == pytest.approx(hazard / spread, rel=1e-3)


def test_runtimes_become_logarithms_and_qualities_normal_scores():
    par10 = Scale(Objective.of(scenario(overall_obj="par10")), 5)
    assert par10(0, 2) == pytest.approx(math.log(2 + RESOLUTION))
    assert par10(0, 50) == pytest.approx(math.log(5 + RESOLUTION) + 0.3 * math.log(10))
    ranked = Scale(QUALITY, 5, [Observation("", None, 0, cost, False) for cost in (-1e9, 3, math.nan)])
    assert [ranked(0, cost) for cost in (-1e9, 3, math.nan)] == pytest.approx([-0.6745, 0, 0.6745], abs=1e-4)


def test_the_prior_ties_close_values_of_an_ordered_domain_and_no_others():
    space = parse_space("size {1, 2, 3, 4, 5} [1]\nmode {x, y, z} [x]", "-")
    ordered, unordered = (basis[:-1] @ basis[:-1].T for basis in Encoding(space, space.default).bases)
    assert unordered == pytest.approx(np.eye(3) - 1 / 3, abs=1e-6)
    assert ordered[0, 0] > ordered[0, 1] > ordered[0, 2] > ordered[0, 4]


def fitted(log_runtime, spreads=(0.1,) * 4, cap=math.inf):
    rng, model, seen = Random(0), LinearSurrogate.untrained(SPACE, SPACE.default, RUNTIME, 1e6), []
    for n in range(1200):
        config, instance = SPACE.random(rng, SPACE.default), n % len(spreads)
        on = {name for name, value in config.active.items() if value == "on"}
        time = math.exp(instance + log_runtime(on) + rng.gauss(0, spreads[instance]))
        limit = cap * math.exp(instance)
        seen.append(Observation(str(n), model.encode(config), instance, min(time, limit), time > limit))
    for _ in range(6):
        model = model.fit(seen, 1e6, model.encode(SPACE.default), 0)
    return model


def effect(model, *names):
    changed = SPACE.config(dict.fromkeys(names, "on"))
    return model.predict(model.encode(changed)) - model.predict(model.encode(SPACE.default))


@pytest.mark.parametrize("cap", [math.inf, 1.2])
def test_it_recovers_effects_and_levels_even_from_capped_runs(cap):
    model = fitted(lambda on: 0.4 * ("a" in on) - 0.5 * ("b" in on), cap=cap)
    assert [effect(model, name) for name in "abc"] == pytest.approx([0.4, -0.5, 0], abs=0.06)
    assert np.diff([model.level(instance) for instance in range(4)]) == pytest.approx([1, 1, 1], abs=0.06)


def test_it_finds_values_that_help_only_together():
    model = fitted(lambda on: 0.2 * len(on) - 1.5 * ({"a", "b"} <= on))
    assert [effect(model, "a"), effect(model, "a", "b")] == pytest.approx([0.2, -1.1], abs=0.06)
    best = {"a": "on", "b": "on", "c": "off", "d": "off"}
    assert model.best(SPACE.default, Random(0)).active == best
    assert sum(config.active == best for config in model.sample(SPACE.default, 50, Random(0))) >= 3


def test_a_run_is_worth_the_inverse_of_its_instances_variance():
    model = fitted(lambda on: 0.5 * len(on), spreads=(0.2, 0.2, 0.8, 0.8))
    assert 8 <= model.precision(0) / model.precision(2) <= 32  # 16, on a grid of powers of two
