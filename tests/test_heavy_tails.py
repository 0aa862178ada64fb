"""Racing where a few instances carry the cost, or instances want different settings."""

import math
from itertools import islice
from random import Random

import numpy as np
import pytest
from simulation import Killed
from virtual import GRID, RESCUE, Tuned, comparison, rescued, run
from virtual_tasks import switch

from ramparils_hpc.search.racing.profile import Profile, Tallies
from ramparils_hpc.search.racing.proposals import Moves
from ramparils_hpc.space.parse import parse_space
from ramparils_hpc.surrogate.base import Observation
from ramparils_hpc.surrogate.linear.model import LinearSurrogate
from ramparils_hpc.surrogate.linear.trees import components

KEYS = {"approach": "racing", "slots": 8, "overall_obj": "par10", "cutoff_time": 20, "tuner_timeout": 150}


@pytest.mark.parametrize("seed", [0, 4, 7, 13])
def test_it_finds_a_switch_that_only_the_hard_instances_want(seed):
    task = switch(seed)
    assert Tuned(task.params(), task.runtime, 100, num_run=seed, **KEYS).best["switch"] == "on"


def test_it_finds_the_switch_across_kills(tmp_path):
    def kill(driver):
        if driver.ledger.elapsed > moment:
            raise Killed

    task = switch(0)
    for moment in (20, 60, 100, 140, math.inf):  # noqa: B007
        tuned = Tuned(task.params(), task.runtime, 100, folder=tmp_path, watch=kill, **KEYS)
    assert tuned.best["switch"] == "on"


def test_it_keeps_such_a_switch_while_it_tunes_the_rest():
    scores = []
    for task in map(switch, range(3)):
        tuned = Tuned(task.params(), task.runtime, 100, initial_config={"switch": "on"}, **KEYS)
        assert tuned.best["switch"] == "on"
        scores.append(task.score(tuned.best) / task.score(task.default | {"switch": "on"}))
    assert math.prod(scores) < 0.7**3


def test_hard_instances_are_found_without_paying_their_cutoffs():
    task = switch(0)
    runs = Tuned(task.params(), task.runtime, 100, **KEYS | {"cutoff_time": 600, "confirm": 0}).runs
    on_hard = runs[[task.runtime(task.default, i) > 100 for i in runs.instance]]
    assert on_hard.instance.nunique() >= 5
    assert on_hard.wall_time.median() < 10


def profile_of(times):
    history, results = comparison(len(times), overall_obj="par10")
    for i, time in enumerate(times):
        history.add(run("incumbent", i, time))
    return history, Profile(results, "incumbent", len(times), 100, Tallies())


def test_the_cost_is_skewed_only_if_few_instances_carry_it():
    rng = Random(0)
    spread = [rng.lognormvariate(0, 0.9) for _ in range(100)]
    assert profile_of(spread)[1].skew < 0.1
    assert profile_of(spread[:30] + [101] * 70)[1].skew < 0.1
    profile = profile_of([1] * 90 + [101] * 10)[1]
    assert profile.skew > 0.8
    assert set(profile.hard) == set(range(90, 100))


def test_solving_a_hard_instance_outweighs_being_slower_on_the_easy_ones():
    history, profile = profile_of([1] * 90 + [101] * 10)
    history.add(run("solves", 95, 3))
    history.add(run("fails", 95, 5, "capped"))
    assert profile.edge("solves", advantage=-0.3) > 0 > profile.edge("fails", advantage=0.3)


def test_a_sweep_meets_each_neighbour_once_and_then_again_for_longer():
    space = parse_space(GRID + "{p=1, q=0}", "-")
    moves = Moves(space, Random(0))
    drawn = list(islice(iter(lambda: moves.neighbour(space.default, 2, 9), None), 17 * 20))
    neighbours = set(space.neighbours(space.default, Random(0)))
    assert {config for config, _ in drawn[:17]} == {config for config, _ in drawn[17:34]} == neighbours
    assert [cap for _, cap in drawn] == sorted(cap for _, cap in drawn)
    assert drawn[0][1] == 2 < drawn[17][1] < drawn[-1][1] == 9


def test_features_let_the_trees_serve_the_instances_that_carry_the_cost():
    """All instances look alike but for a feature. `p` helps the quarter with it, and hurts the others."""
    space, rng, (history, _) = parse_space(GRID, "-"), Random(0), comparison(1)
    model = LinearSurrogate.untrained(space, space.default, history.objective, 100)

    def observe(instance):
        config = space.random(rng, space.default)
        effect = {"3": -1.0 if instance % 4 == 0 else 1.0}.get(config.active["p"], 0)
        return Observation(config.id, model.encode(config), instance, math.exp(effect + rng.gauss(0, 0.2)), False)

    rows = [observe(rng.randrange(400)) for _ in range(2000)]
    fitted = model.fit(rows, 100, model.encode(space.default), 0)
    costs = dict.fromkeys(range(400, 800, 4), 1.0)  # never seen, so only the feature tells what they want

    def best(describe):
        leads = fitted.advise(rows, describe, space.default, costs, Random(0)).leads
        return leads[0].config.active["p"] if leads else "0"

    assert best(lambda instance: [float(instance % 4 == 0)]) == "3"
    assert best(lambda instance: ()) != "3"


def test_many_features_are_reduced_and_missing_ones_stay_missing():
    rng = Random(0)
    rows = [[math.exp(k * size) if rng.random() < 0.95 else math.nan for k in range(1, 30)] for size in range(20)]
    reduced = components([*rows, ()])
    assert reduced.shape == (21, 6)
    assert abs(np.corrcoef(reduced[:20, 0], range(20))[0, 1]) > 0.98
    assert np.isnan(reduced[20]).all()


def test_under_a_budget_of_runs_probes_are_not_charged_the_cutoff():
    keys = {"approach": "racing", "cutoff_time": 60, "max_runs": 800, "overall_obj": "solved", "slots": 2}
    assert [Tuned(RESCUE, rescued, 40, num_run=seed, **keys).best["rescue"] for seed in range(6)] == ["on"] * 6
