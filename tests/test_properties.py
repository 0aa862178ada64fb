"""What must hold over random spaces, costs and completion orders."""

import itertools
import math
import statistics
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulation import Killed
from virtual import GRID, Tuned, active_part, comparison, is_forbidden, rough, spaces

from ramparils_hpc.history.comparison import BETTER, WORSE
from ramparils_hpc.records import Run
from ramparils_hpc.search.judge import Judge
from ramparils_hpc.space.parse import parse_space

APPROACHES = ["focused", "basic", "random", "paramils", "racing"]
clusters = st.fixed_dictionaries(
    {"workers": st.integers(1, 3), "polled": st.booleans(), "latency": st.sampled_from([0.001, 0.3])}
)


def allowed_configs(domains, conditions, clauses):
    every = (active_part(dict(zip(domains, v, strict=True)), conditions) for v in itertools.product(*domains.values()))
    return {tuple(active.items()) for active in every if not is_forbidden(active, clauses)}


@given(spaces(), st.integers())
def test_a_space_agrees_with_brute_force(drawn, seed):
    text, domains, conditions, clauses = drawn
    space, rng = parse_space(text, "space"), Random(seed)
    listed = [tuple(config.active.items()) for config in space if not space.forbids(config)]
    assert sorted(listed) == sorted(allowed_configs(domains, conditions, clauses))

    config = space.random(rng, space.default)
    changed = ({**config.values, n: v} for n in config.active for v in domains[n] if v != config.values[n])
    expected = [values for values in changed if not is_forbidden(active_part(values, conditions), clauses)]
    assert sorted((n.values for n in space.neighbours(config, rng)), key=str) == sorted(expected, key=str)


@given(spaces(), st.sampled_from(APPROACHES), st.integers(1, 5), clusters, st.integers(0, 99))
def test_only_allowed_active_values_reach_the_wrapper(drawn, approach, slots, cluster, seed):
    text, domains, conditions, clauses = drawn
    keys = {"approach": approach, "random_probes": 2, "restart_probability": 0.3, "restart_target": "random"}
    tuned = Tuned(text, rough(seed), slots=slots, cluster=cluster, max_runs=150, num_run=seed, **keys)
    assert {tuple(sorted(active.items())) for active, _ in tuned.calls} <= allowed_configs(domains, conditions, clauses)
    assert len(tuned.runs) <= 150


@given(
    spaces(),
    st.sampled_from(APPROACHES),
    st.sampled_from(["mean", "median", "par10"]),
    st.integers(1, 6),
    clusters,
    st.integers(0, 99),
)
def test_every_verdict_is_the_one_that_full_runs_would_give(drawn, approach, overall, slots, cluster, seed):
    """So capping drops no neighbour that would have won, and no verdict rests on unmatched runs or on two bounds."""
    runtime, settle, verdicts = rough(seed), Judge.settle, []

    def truth(config, pairs):
        times = [runtime(config.active, int(pair.instance)) for pair in pairs]
        costs = [t if t <= 2 else 20 if overall == "par10" else 2 for t in times]
        return statistics.median(costs) if overall == "median" else statistics.fmean(costs)

    def checked(judge, rival, holder, n):
        order = yield from settle(judge, rival, holder, n)
        pairs = judge.results.pairs[:n]
        verdicts.append((order, truth(rival, pairs) - truth(holder, pairs)))
        return order

    keys = {"approach": approach, "overall_obj": overall, "bound_multiplier": 1e9, "cutoff_time": 2}
    with patch.object(Judge, "settle", checked):
        tuned = Tuned(drawn[0], runtime, 5, slots=slots, cluster=cluster, tuner_timeout=60, num_run=seed, **keys)
    for order, difference in verdicts:
        assert order == (0 if abs(difference) < 1e-9 else math.copysign(1, difference))
    stopped = set(tuned.runs.query("outcome == 'capped'")[["config_id", "instance"]].itertuples(index=False, name=None))
    for entry in tuned.search.trajectory:
        pairs = tuned.search.results.pairs[: entry.n_runs]
        is_estimate = approach == "racing" and any((entry.config.id, int(pair.instance)) in stopped for pair in pairs)
        assert is_estimate or entry.score == pytest.approx(truth(entry.config, pairs))


costs = st.lists(st.floats(0, 10), min_size=5, max_size=5)
shares = st.lists(st.sampled_from([0, 0.5, 0.99, 1]), min_size=5, max_size=5)


@given(costs, costs, shares, shares, st.integers(1, 5), st.booleans(), st.randoms(use_true_random=False))
@settings(max_examples=400)
def test_a_comparison_needs_one_real_score_and_survives_the_missing_runs(a, b, seen_a, seen_b, n, median, rng):
    history, table = comparison(5, 10, overall_obj="median" if median else "mean")
    runs = [
        Run(name, str(i), -1, 10, "", "solved" if share == 1 else "capped", cost * share, False, 0, "", 0, 0, "search")
        for name, own, seen in (("a", a, seen_a), ("b", b, seen_b))
        for i, (cost, share) in enumerate(zip(own, seen, strict=True))
    ]
    rng.shuffle(runs)
    for run in runs:
        history.add(run)
    order, aggregate = table.compare("a", "b", n), statistics.median if median else statistics.fmean
    assert table.bound("a", n) <= aggregate(a[:n]) + 1e-9
    if min(seen_a[:n]) < 1 and min(seen_b[:n]) < 1:
        assert order is None
    if order in (BETTER, WORSE):
        assert (aggregate(a[:n]) < aggregate(b[:n])) == (order == BETTER)


@given(spaces(), st.sampled_from(APPROACHES), st.integers(0, 99))
@settings(max_examples=25)
def test_a_space_that_is_used_up_gives_its_true_optimum(drawn, approach, seed):
    runtime = rough(seed)
    tuned = Tuned(drawn[0], runtime, 3, approach=approach, tuner_timeout=10**6, perturbation_strength=1)
    best = min(allowed_configs(*drawn[1:]), key=lambda pairs: sum(runtime(dict(pairs), i) for i in range(3)))
    assert tuned.search.state.exhausted
    assert tuned.best == dict(best)


@pytest.mark.parametrize("deepening", [False, True])
@pytest.mark.parametrize("approach", APPROACHES)
def test_every_approach_and_phase_survives_kills(approach, deepening, tmp_path):
    rng, killed_in, rows = Random(1), set(), b""
    keys = {"approach": approach, "iterative_deepening": deepening, "cutoff_time": 8, "restart_failures": 2}

    def watch(driver):
        state = driver.search.state
        if driver.ledger.elapsed > due or ((state.phase, state.stage) not in killed_in and len(driver.pool.flights)):
            killed_in.add((state.phase, state.stage))
            raise Killed

    due, finished = 0, False
    while not finished:
        due += rng.uniform(1, 20)
        tuned = Tuned(GRID, rough(), 8, folder=tmp_path, watch=watch, tuner_timeout=200, **keys)
        assert (tmp_path / "runs.csv").read_bytes().startswith(rows)
        rows, finished = (tmp_path / "runs.csv").read_bytes(), tuned.search.state.stage == "done"
    assert killed_in >= {(phase, "search") for phase in range(4 if deepening else 1)}
    assert not tuned.runs.query("outcome != 'capped'").duplicated(["config_id", "instance", "cutoff"]).any()
    assert not tuned.runs.query("outcome == 'solved'").duplicated(["config_id", "instance"]).any()
    assert tuned.states.step.is_monotonic_increasing
    assert tuned.trajectory.n_runs.iloc[-1] == 8
    assert tuned.driver.ledger.elapsed < 201


@pytest.mark.parametrize("approach", APPROACHES)
def test_the_seed_alone_decides_the_trajectory_on_one_slot(approach):
    def course(seed, latency):
        tuned = Tuned(
            GRID, rough(), slots=1, cluster={"latency": latency}, approach=approach, max_runs=300, num_run=seed
        )
        return tuned.trajectory[["config_id", "score", "n_runs"]].values.tolist()

    assert course(1, 0.001) == course(1, 0.7) != course(2, 0.001)
