"""The rules of RamParILS and ParamILS, one by one."""

import json
import math
from collections import Counter
from itertools import pairwise
from random import Random

import pytest
from virtual import GRID, Tuned, comparison, rough, run, scenario, search_of, table

from ramparils_hpc.history.comparison import BETTER, WORSE
from ramparils_hpc.history.objective import Objective
from ramparils_hpc.records import InstanceSeed, RunKey
from ramparils_hpc.scenario.instances import Instances, training_pairs
from ramparils_hpc.search.deepening import schedule
from ramparils_hpc.search.ils.dominance import DominanceJudge
from ramparils_hpc.search.judge import Judge
from ramparils_hpc.space.parse import parse_space

SCORE = r"(?:\d+\.\d{6}|>\d+\.\d{6} \(\d+/\d+\))"


def filled(n, **costs):
    history, results = comparison(n)
    for name, own in costs.items():
        for i, cost in enumerate(own):
            history.add(run(name, i, cost))
    return history, results


class Bench:
    """Drives one step of a judge by hand, a run at a time."""

    def __init__(self, judge, costs, **keys):
        space, self.costs, self.asked = parse_space(table(**costs)[0], "-"), costs, []
        n = len(next(iter(costs.values())))
        self.search = search_of(space, n, **keys)
        self.configs = {name: space.config({"x": name}) for name in costs}
        self.make = judge

    def know(self, name, n):
        for i in range(n):
            self.search.setting.history.add(run(self.configs[name].id, i, self.costs[name][i]))

    def play(self, step):
        try:
            while True:
                request = next(iter(next(step).runs))
                name, i = request.config.active["x"], int(request.key.instance)
                self.asked.append((name, i, request.cap))
                self.search.setting.history.add(run(request.config.id, i, self.costs[name][i]))
        except StopIteration as end:
            return end.value


def rounds(tuned):
    """The state before and after the end of each round, with configurations as dicts."""
    states = tuned.states.assign(**{c: tuned.states[c].map(json.loads) for c in ("incumbent", "home", "current")})
    return [(a, b) for a, b in pairwise(states.itertuples()) if b.round > a.round]


def distance(a, b):
    return sum(a.get(name, "0") != b.get(name, "0") for name in "pqrstu")


def test_the_third_run_is_not_needed_once_two_exceed_the_total():
    bench = Bench(Judge, {"A": [4, 4, 4], "B": [6, 7, 1]})
    bench.know("A", 3)
    assert not bench.play(Judge(bench.search).better(bench.configs["B"], bench.configs["A"]))
    assert bench.asked == [("B", 0, pytest.approx(12, 0.01)), ("B", 1, pytest.approx(6, 0.01))]


def test_a_partial_mean_proves_nothing_but_time_in_progress_counts():
    history, known = filled(4, A=[5, 5, 5, 5], B=[6, 7])
    assert (known.bound("B", 4), known.compare("B", "A", 4)) == (3.25, None)
    history.add_progress(RunKey("B", "2", -1, 100), 8)
    assert (known.bound("B", 4), known.compare("B", "A", 4)) == (5.25, WORSE)


def test_a_censored_run_is_a_bound_until_it_is_run_again_and_then_counts_once():
    history, known = filled(3, A=[2, 5])
    history.add(run("A", 2, 10, "capped"))
    assert (known.finished("A"), known.bound("A", 3)) == (2, pytest.approx(17 / 3))
    history.add(run("A", 2, 40))
    history.add(run("A", 2, 1))
    assert known.score("A", 3) == pytest.approx(47 / 3)


def test_a_ranking_belongs_to_its_prefix():
    _, known = filled(4, A=[2, 2, 40, 40], B=[3, 3, 30, 30], C=[1, 1, 19], D=[5, 5, 5])
    assert (
        [known.compare("A", "B", n) for n in (2, 4)] == [known.compare("C", "D", n) for n in (1, 3)] == [BETTER, WORSE]
    )


@pytest.mark.parametrize(("score", "cutoff", "runs"), [(0.478, 1, 96), (2.95, 10, 60), (0.6, 1, 100)])
def test_the_aggressive_cap_fires_when_its_budget_is_spent(score, cutoff, runs):
    bench = Bench(Judge, {"A": [score] * 100, "B": [cutoff] * 100}, bound_multiplier=2, cutoff_time=cutoff)
    bench.know("A", 100)
    bench.play(Judge(bench.search).measure(bench.configs["B"]))
    assert len(bench.asked) == runs


def test_from_a_capped_start_any_neighbour_under_the_bound_improves():
    bench = Bench(Judge, {"best": [1, 1], "start": [50, 50], "over": [11, 11], "under": [9, 9]})
    bench.know("best", 2)
    start, over, under = (bench.configs[name] for name in ("start", "over", "under"))
    assert bench.play(Judge(bench.search).first_better([over, under], start)) == under
    assert ("start", 1) not in [asked[:2] for asked in bench.asked]


def test_without_pruning_every_run_finishes():
    tuned = Tuned(*table(A=[1, 1], B=[40, 40]), 2, slots=1, approach="basic", pruning=False)
    assert tuned.runs.outcome.tolist() == ["solved"] * 4


def test_dominance_adds_runs_to_whichever_has_fewer():
    bench = Bench(DominanceJudge, {"A": [5] * 9, "bad": [6] * 9, "fades": [1, 4, 20] + [1] * 6, "good": [4] * 9})
    bench.know("A", 4)
    judge, configs = DominanceJudge(bench.search), bench.configs
    verdicts = [bench.play(judge.better(configs[name], configs["A"])) for name in ("bad", "fades", "good")]
    assert verdicts == [False, False, True]
    assert Counter(name for name, *_ in bench.asked) == {"bad": 1, "fades": 3, "good": 4}
    bench.play(judge.reward(configs["good"]))
    assert bench.search.results.finished(configs["good"].id) == 4 + 3


def test_dominance_adds_a_run_to_both_when_they_have_as_many():
    bench = Bench(DominanceJudge, {"A": [3, 3, 9, 9], "B": [4, 4, 1, 1]})
    bench.know("A", 2)
    bench.know("B", 2)
    assert bench.play(DominanceJudge(bench.search).better(bench.configs["B"], bench.configs["A"]))
    assert [asked[:2] for asked in bench.asked] == [("A", 2), ("B", 2)]


@pytest.mark.parametrize("approach", ["focused", "basic", "paramils"])
def test_many_neighbours_are_judged_at_once(approach):
    most = []
    watch = lambda driver: most.append(len({key.config_id for key in driver.pool.flights}))  # noqa: E731
    Tuned(GRID, rough(), 3, slots=12, approach=approach, max_runs=200, watch=watch)
    assert max(most) >= 4


def test_ties_move_the_home_base_but_not_the_search_or_the_incumbent():
    tuned = Tuned(GRID, lambda active, i: 1.0, tuner_timeout=200)
    assert set(tuned.best.values()) == {"0"}
    assert not tuned.lines("ils: bls improvement.*")
    assert len(rounds(tuned)) > 3
    assert all(after.home == before.current for before, after in rounds(tuned))
    assert tuned.lines(r"ils: new home base: hash=[0-9a-f]{16} score=1.000000 instances=\d changes: \w: \d -> \d.*")


def test_a_home_base_that_differs_only_in_inactive_values_is_not_logged():
    params = "on {no, yes} [no]\nchild {0, 1, 2} [0] | on in {yes}"
    tuned = Tuned(params, lambda active, i: len(active), perturbation_strength=3)
    assert any(after.home for _, after in rounds(tuned))
    assert not tuned.lines("ils: new home base.*")


def test_perturbation_is_uniform_over_neighbours():
    space, rng = parse_space("wide {a, b, c, d, e} [a]\nflag {0, 1} [0]", "-"), Random(0)
    flipped = sum(space.walk(space.default, 1, rng).values["flag"] == "1" for _ in range(3000))
    assert flipped / 3000 == pytest.approx(1 / 5, abs=0.03)


def test_only_the_home_base_is_perturbed_and_it_never_goes_uphill():
    runtime = rough()
    tuned = Tuned(GRID, runtime, 1, perturbation_strength=2)
    assert len(rounds(tuned)) > 10
    for before, after in rounds(tuned):
        assert distance(after.home, after.current) <= 2
        cost = {key: runtime(dict.fromkeys("pqrstu", "0") | getattr(before, key), 0) for key in ("home", "current")}
        assert after.home == (before.current if cost["current"] <= cost["home"] else before.home)


@pytest.mark.parametrize("shift", [0, -5])
def test_acceptance_tolerance_is_relative_to_the_incumbents_magnitude(shift):
    def cost(changes):
        return rough()(dict.fromkeys("pqrstu", "0") | changes, 0) + shift

    tolerance = 0.02 if shift else 1
    keys = {"run_obj": "quality", "overall_obj": "mean", "acceptance_tolerance": tolerance}
    tuned = Tuned(GRID, lambda a, i: ("ok", 1, cost(a)), 1, **keys)
    uphill = set()
    for before, after in rounds(tuned):
        if cost(before.current) > cost(before.home):
            within = cost(before.current) <= cost(before.incumbent) + tolerance * abs(cost(before.incumbent))
            assert (after.home == before.current) == within
            uphill.add(within)
    assert uphill == {True, False}


def test_fidelity_grows_after_rounds_that_keep_the_incumbent_and_both_survivors_are_remeasured():
    tuned = Tuned(GRID, rough(), 9, slots=16, initial_fidelity=2, fidelity_step=3, acceptance_tolerance=1)
    assert {before.improved for before, _ in rounds(tuned)} == {True, False}
    for before, after in rounds(tuned):
        assert after.fidelity == min(9, before.fidelity + 3 * (not before.improved))
    lines = tuned.lines(rf"ils: n_runs increased to (\d)/9 incumbent_score=({SCORE}) home_base_score=({SCORE})")
    grown = [after for before, after in rounds(tuned) if after.fidelity > before.fidelity]
    assert [n for n, *_ in lines] == ["5", "8", "9"]
    for (n, *scores), state in zip(lines, grown, strict=True):
        for score, changes in zip(scores, (state.incumbent, state.home), strict=True):
            config = dict.fromkeys("pqrstu", "0") | changes
            assert float(score) == pytest.approx(sum(rough()(config, i) for i in range(int(n))) / int(n), abs=1e-6)


def test_basic_uses_the_first_max_fidelity_instances_in_list_order():
    tuned = Tuned(GRID, rough(), 20, approach="basic", max_fidelity=3)
    assert set(tuned.runs.instance) == {0, 1, 2}
    assert set(tuned.trajectory.n_runs) == {3}


def test_shuffling_follows_its_seed():
    names = Instances(list("abcdefgh"))
    orders = [
        training_pairs(scenario(instance_shuffle=True, num_run=7, instance_shuffle_seed=s), names) for s in (None, 7, 8)
    ]
    assert orders[0] == orders[1] != orders[2]
    in_order = [InstanceSeed(name) for name in "abcdefgh"]
    assert sorted(orders[2]) == training_pairs(scenario(instance_shuffle=False), names) == in_order
    assert training_pairs(scenario(approach="focused", num_run=7), names) == orders[0]


def test_random_starts_each_round_afresh_on_all_instances_and_never_restarts():
    tuned = Tuned(GRID, rough(), 2, slots=8, approach="random", restart_probability=1, perturbation_strength=1)
    assert set(tuned.states.fidelity) - {0} == {2}
    assert max(distance(after.home, after.current) for _, after in rounds(tuned)) > 3
    assert not tuned.lines("ils: restart.*")


def test_restart_after_rejections_lands_near_the_incumbent():
    tuned = Tuned(GRID, rough(), 1, restart_failures=2, perturbation_strength=1)
    line = f"ils: restart: reason=stagnation target=incumbent strength=2 score={SCORE} instances=1 "
    line += "after 2 rejected local optima"
    assert 0 < len(tuned.lines(line)) == tuned.log.count("ils: restart")
    assert tuned.states.failures.max() == 1


@pytest.mark.parametrize(("keys", "near"), [({"restart_strength": 1}, True), ({"restart_target": "random"}, False)])
def test_restart_by_probability(keys, near):
    tuned = Tuned(GRID, rough(), 1, restart_probability=1, **keys)
    assert len(tuned.lines("ils: restart: reason=probability.*")) == len(rounds(tuned))
    assert (max(distance(after.home, after.incumbent) for _, after in rounds(tuned)) <= 1) == near


def test_random_probes_come_before_the_first_descent():
    tuned = Tuned(GRID, rough(), 1, slots=1, random_probes=5, max_runs=30)
    changed = [sum(value != "0" for value in active.values()) for active, _ in tuned.calls]
    assert changed[0] == 0
    assert min(changed[1:6]) > 1
    assert min(distance(tuned.calls[6][0], active) for active, _ in tuned.calls[:6]) == 1


def test_rounds_hidden_by_the_bound_are_gated_and_rejected():
    tuned = Tuned(GRID, lambda active, i: 0.1 if set(active.values()) == {"0"} else 30, 2, approach="basic")
    (counts,) = tuned.lines(
        r"ils: summary rounds=(\d+) searched=(\d+) gated=(\d+) incumbents=0 evals=(\d+) capped=(\d+)"
    )
    total, searched, gated, evals, capped = map(int, counts)
    assert total == searched + gated
    assert 0 < capped <= evals
    assert 0 < gated == len(tuned.lines(r"ils: bls local optimum score=>\d+\.\d{6} \([01]/2\)"))
    assert all(after.failures == before.failures + 1 for before, after in rounds(tuned) if after.gated > before.gated)


def test_a_budget_that_ends_in_mid_descent_keeps_the_moves_made():
    tuned = Tuned(GRID, lambda active, i: 20 - sum(map(int, active.values())), 1, slots=1, max_runs=4, confirm=0)
    assert tuned.states["round"].max() == 0
    assert sum(map(int, tuned.best.values())) == max(sum(map(int, active.values())) for active, _ in tuned.calls) > 0


@pytest.mark.parametrize(
    ("n", "keys", "phases"),
    [
        (8, {"cutoff_time": 10}, [(1, 2, 0.125), (2, 3, 0.25), (4, 5, 0.5), (8, 10, 1)]),
        (
            5,
            {"cutoff_time": 0.5, "lambda_n": 0.25, "lambda_t": 0.1},
            [(1, 0.5, pytest.approx(0.01)), (2, 0.5, 0.1), (5, 0.5, 1)],
        ),
        (9, {"cutoff_time": 4, "lambda_n": 1}, [(9, 1, 0.25), (9, 2, 0.5), (9, 4, 1)]),
        (9, {"lambda_n": 1, "lambda_c": 1}, [(9, 100, 1)]),
        (1, {}, [(1, 100, 1)]),
    ],
)
def test_deepening_schedule(n, keys, phases):
    assert schedule(scenario(iterative_deepening=True, **keys), n) == phases


def test_deepening_keeps_its_deadlines_and_hands_on_its_incumbent():
    tuned = Tuned(GRID, rough(scale=3), 4, cutoff_time=8, tuner_timeout=400, iterative_deepening=True, approach="basic")
    assert len(tuned.lines(r"id: starting phase \d/3 instances=\d cutoff=\ds deadline=\d00s")) == 3
    starts = tuned.states.groupby("phase").first()
    assert starts.elapsed.tolist() == pytest.approx([0, 100, 200], abs=1)
    assert (starts.current == starts.incumbent).all()
    assert tuned.runs.groupby("cutoff").instance.max().to_dict() == {2: 0, 4: 1, 8: 3}


def test_a_result_answers_other_cutoffs_only_where_it_can():
    timeout, solved = run("A", 0, 4, "unsolved", cutoff=4), run("A", 0, 3, cutoff=4)
    assert [Objective.of(scenario(overall_obj="par10")).cost(timeout, cutoff) for cutoff in (2, 4, 8)] == [20, 40, None]
    assert [Objective.of(scenario(overall_obj="par10")).cost(solved, cutoff) for cutoff in (2, 4, 8)] == [20, 3, 3]


def test_cpu_budget_counts_cancelled_runs_and_those_in_progress():
    tuned = Tuned(GRID, rough(scale=5), slots=8, cpu_budget=500)
    assert "capped" in set(tuned.runs.outcome)
    assert tuned.runs.wall_time.sum() == pytest.approx(tuned.driver.ledger.solver_seconds, abs=0.01)
    assert 425 <= tuned.runs.wall_time.sum() <= 505


def test_the_clock_stands_still_in_the_queue():
    tuned = Tuned(GRID, rough(), tuner_timeout=50, cluster={"queue_wait": 3600, "polled": True})
    assert tuned.driver.pool.backend.now() > 3640
    assert math.isclose(tuned.driver.ledger.elapsed, 50, rel_tol=0.15)


@pytest.mark.parametrize("approach", ["focused", "paramils", "basic", "random", "racing"])
def test_a_space_of_one_configuration_ends_early(approach):
    tuned = Tuned("p {0, 1} [0]\n{p=1}", rough(), 5, approach=approach)
    assert tuned.search.state.exhausted
    assert tuned.search.trajectory[-1].n_runs == 5
