"""`approach: racing`. The tests of trust and the property tests cover it too."""

import math
from itertools import pairwise
from random import Random

import pytest
from landscape import generate
from simulation import Killed
from virtual import Tuned

BINARY = "".join(f"p{n} {{0, 1}} [0]\n" for n in range(20))


def noise(active, i, spread=0.2):
    return Random(f"{sorted(active.items())}{i}").lognormvariate(0, spread)


def additive(active, i):
    """The first six parameters help, and the rest hurt."""
    return (
        (1 + i % 3) * math.prod(0.75 if n < 6 else 1.15 for n in range(20) if active[f"p{n}"] == "1") * noise(active, i)
    )


def helpful(tuned):
    return sum(tuned.best[f"p{n}"] == "1" for n in range(6))


def race(params, solver, n=30, **keys):
    return Tuned(params, solver, n, **{"approach": "racing", "slots": 8, "tuner_timeout": 100} | keys)


@pytest.mark.parametrize(
    "keys",
    [{}, {"overall_obj": "median"}, {"deterministic": False}, {"pruning": False}, {"slots": 1, "tuner_timeout": 800}],
    ids=str,
)
def test_it_finds_what_helps(keys):
    assert helpful(race(BINARY, additive, **keys)) >= 5


def test_qualities_of_any_sign_and_scale():
    tuned = race(BINARY, lambda active, i: ("ok", 1, 10.0 ** (i % 9) * (additive(active, 0) - 5)), run_obj="quality")
    assert helpful(tuned) >= 5


def test_it_learns_to_stay_out_of_a_crashing_region():
    tuned = race(BINARY, lambda a, i: ("CRASHED", 0.01, 0) if a["p0"] == a["p1"] == "1" else additive(a, i))
    assert helpful(tuned) >= 4
    assert (tuned.runs.outcome[len(tuned.runs) // 2 :] == "crashed").mean() < 0.2


@pytest.mark.parametrize("run_obj", ["runtime", "quality"])
def test_trivial_instances_do_not_take_over(run_obj):
    def solver(active, i):
        cost = additive(active, i) if i % 3 else 0.01
        return "ok", cost, cost

    assert (
        sum(helpful(race(BINARY, solver, run_obj=run_obj, num_run=seed, tuner_timeout=60)) for seed in range(3)) >= 15
    )


def test_runs_go_to_the_instances_that_luck_does_not_decide():
    tuned = race(BINARY, lambda active, i: additive(active, 0) * noise(active, -i, 1.2 * (i % 2)))
    first_runs = tuned.runs.drop_duplicates("config_id")
    assert (first_runs.instance % 2 == 0).mean() > 0.7
    assert helpful(tuned) >= 5


def test_a_parent_gets_the_credit_for_its_childs_best_value():
    params = "on {no, yes} [no]\nchild {a, b, c, d} [a] | on in {yes}\n" + BINARY
    tuned = race(params, lambda a, i: {None: 1, "d": 0.5}.get(a.get("child"), 1.5) * noise(a, i))
    assert tuned.best["child"] == "d"


def test_it_finds_an_optimum_between_grid_points():
    tuned = race(
        "x real [0, 1] [0.9]", lambda active, i: ("ok", 1, abs(float(active["x"]) - 0.3141)), 2, run_obj="quality"
    )
    assert float(tuned.best["x"]) == pytest.approx(0.3141, abs=0.003)


def test_the_incumbent_changes_only_on_matched_uncapped_runs():
    tuned = race(BINARY, additive, confirm=0)
    table, incumbents = tuned.search.results, tuned.search.trajectory
    assert len(incumbents) > 3
    for old, new in pairwise(incumbents[:-1]):
        assert new.n_runs >= old.n_runs
        assert new.score == pytest.approx(table.score(new.config.id, new.n_runs))
        assert new.score < table.score(old.config.id, new.n_runs)


@pytest.mark.parametrize("keys", [{}, {"deterministic": False}, {"repeats": 2}, {"iterative_deepening": True}], ids=str)
def test_with_added_time_the_winner_falls_only_on_all_its_runs(tmp_path, keys):
    land, keys = generate("prover", 0), keys | {"folder": tmp_path, "confirm": 0.4, "cutoff_time": 5}

    def solver(active, i):
        return land.runtimes(active, [i])[0]

    before = race(land.params(), solver, n=200, tuner_timeout=20, **keys)
    results, winner = before.search.results, before.search.state.incumbent
    won_on = 1 + max(i for i in range(len(results.pairs)) if results[winner.id].cost(i) is not None)
    assert won_on > before.search.state.fidelity
    after = race(land.params(), solver, n=200, tuner_timeout=60, **keys)
    later = after.search.trajectory[len(before.search.trajectory) :]
    assert min(entry.n_runs for entry in later) >= won_on
    assert later[-1].config != before.search.state.incumbent


def test_the_model_is_rebuilt_on_resume(tmp_path):
    def kill(driver):
        if driver.ledger.elapsed > 60:
            raise Killed

    race(BINARY, additive, folder=tmp_path, watch=kill)
    first = race(BINARY, additive, folder=tmp_path).calls[:40]
    assert sum(active[f"p{n}"] == "1" for active, _ in first for n in range(6)) > 4 * len(first)


def test_it_keeps_many_polled_slots_busy():
    land, cluster = generate("prover", 0), {"workers": 3, "polled": True, "latency": 0.05}
    tuned = race(land.params(), lambda a, i: 10 * land.runtimes(a, [i])[0], 200, slots=16, cluster=cluster, confirm=0)
    assert tuned.driver.ledger.busy_seconds > 0.95 * tuned.driver.ledger.slot_seconds
