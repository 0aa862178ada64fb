"""The final race: who is in it, how it spends its budget, and what it takes to replace the start."""

import math
import statistics
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from landscape import generate
from virtual import Tuned, comparison, run, search_of, table
from virtual_tasks import well_tuned

from ramparils_hpc.choices import APPROACHES
from ramparils_hpc.history.matched import Cost, Matched, costs_of, pareto_cost, score_so_far
from ramparils_hpc.search import final_race, standings
from ramparils_hpc.search.state import Finalist, NewIncumbent
from ramparils_hpc.session.heartbeat import snapshot_of
from ramparils_hpc.space.parse import parse_space


class Final:
    """A search whose configurations have these costs so far. The first is the start."""

    def __init__(self, n, keys=(), **costs):
        space = parse_space(table(**costs)[0] + "\ny {0, 1} [0]", "-")
        self.search = search_of(space, n, **dict(keys))
        self.configs = {x: space.config({"x": x, "y": str(int(x.endswith("2")))}) for x in costs}  # 2 changes
        for name, own in costs.items():
            for i, cost in enumerate(own):
                if cost is not None:
                    self.search.setting.history.add(run(self.configs[name].id, i, cost))

    def winner(self, picked_on=0, **lost_on):
        field = [Finalist(self.configs[name], n, picked_on) for name, n in lost_on.items()]
        return standings.winner(self.search, field).active["x"]


def noisy(mean, n, seed, spread=0.3):
    rng = Random(seed)
    return [mean * rng.lognormvariate(0, spread) for _ in range(n)]


def test_a_finalist_wins_only_on_a_prefix_that_both_have():
    final = Final(4, old=[1, 1, 9, 9], new=[2, 2, 2, 2], lucky=[None, 0.1, 0.1, 0.1], brief=[1, 1])
    assert final.winner(old=0, new=0) == final.winner(new=0, old=0) == "new"
    assert final.winner(new=0, lucky=0) == "new"
    assert final.winner(new=0, brief=2) == "brief"
    assert final.winner(new=0, brief=3) == "new"  # it lost its place on three runs, and has only two


def test_a_finalist_that_has_provably_lost_need_not_finish():
    final = Final(4, slow=[1, 30], quick=[2, 2, 2, 2])
    assert final.winner(slow=0, quick=4) == "quick"
    final = Final(4, start=[99] * 4, slow=[1, 30], quick=[2, 2, 2, 2])
    assert final.winner(slow=0, quick=4, start=0) == "quick"


def test_a_lead_that_luck_explains_does_not_replace_the_start():
    start = noisy(1, 40, 0, spread=0.6)
    for factor, winner in ((0.97, "start"), (0.5, "new")):
        other = noisy(1, 40, 1, spread=0.6)
        new = [cost * factor * sum(start) / sum(other) for cost in other]
        assert Final(40, start=start, new=new).winner(new=0, start=0) == winner


def test_pairs_that_the_winner_was_picked_on_count_for_less():
    start, gains = [2.0] * 40, [0.57, -0.43] * 20
    costs = {"start": start, "new": [cost - gain for cost, gain in zip(start, gains, strict=True)]}
    assert Final(40, **costs).winner(picked_on=40, new=0, start=0) == "new"  # there was nothing else to pick
    final = Final(40, **costs, **{f"tried{n}": [9.0] for n in range(20)})
    assert final.winner(new=0, start=0) == "new"
    assert final.winner(picked_on=40, new=0, start=0) == "start"


def test_fresh_pairs_overrule_those_that_the_winner_was_picked_on():
    final = Final(400, start=noisy(1, 60, 0, 0.05), new=noisy(0.5, 50, 1, 0.05) + noisy(1.3, 10, 2, 0.05))
    assert final.winner(picked_on=50, new=0, start=0) == "start"


def test_a_few_fresh_pairs_without_a_hard_one_do_not_overrule_the_rest():
    costs = {"start": [101 if i % 5 == 0 else 1 for i in range(50)] + [1] * 20, "new": [1.3] * 70}
    assert Final(200, {"overall_obj": "par10"}, **costs).winner(picked_on=50, new=0, start=0) == "new"


def test_ties_leave_doubt():
    """Both time out on nearly all of a few runs, which does not show that one is within 5% of the other."""
    final = Final(100, {"overall_obj": "par10"}, start=[101] * 5 + [9], new=[101] * 5 + [8])
    assert final.winner(new=0, start=0) == "start"


def test_of_finalists_that_cannot_be_told_apart_the_one_with_fewer_changes_wins():
    plain = noisy(1, 60, 1)
    for factor, winner in ((0.99, "plain"), (0.7, "fancy2")):
        other = noisy(1, 60, 2)
        fancy = [cost * factor * sum(plain) / sum(other) for cost in other]
        final = Final(60, start=noisy(3, 60, 0), plain=plain, fancy2=fancy)
        assert final.winner(fancy2=0, plain=0, start=0) == winner


@pytest.mark.parametrize("approach", APPROACHES)
def test_timeouts_do_not_pass_for_ties_where_the_start_is_merely_slow(approach):
    def solver(active, i):
        return {"start": 1 if i % 10 else 6, "quick": 0.5 if i % 10 else 99}[active["x"]]

    keys = {"approach": approach, "overall_obj": "par10", "cutoff_time": 20, "tuner_timeout": 150, "slots": 8}
    params = "x {start, quick} [start]\n" + "".join(f"p{n} {{0, 1}} [0]\n" for n in range(12))
    assert Tuned(params, solver, 300, instance_shuffle=True, **keys).best["x"] == "start"


def test_a_median_is_judged_by_the_typical_instance():
    costs = {"start": noisy(2, 2000, 0), "new": [99 if i % 5 == 0 else c for i, c in enumerate(noisy(1, 1100, 1))]}
    assert Final(2000, {"overall_obj": "median"}, **costs).winner(new=0, start=0) == "new"
    assert Final(2000, **costs).winner(new=0, start=0) == "start"


def test_who_the_finalists_are():
    final = Final(9, **{name: [1] * 5 for name in "sabcdefx"})
    search, configs = final.search, final.configs
    search.trajectory += [NewIncumbent(configs[x], 1, n) for x, n in zip("sabcdef", (1, 8, 2, 3, 4, 5, 6), strict=True)]
    search.commit(incumbent=configs["f"], fidelity=6)

    def field(*challengers):
        return {config.active["x"]: n for config, n, _ in final_race.finalists(search, [], list(challengers))}

    assert field() == {"f": 0, "e": 6, "d": 5, "c": 4, "a": 2, "s": 8}
    assert field(configs["x"]) == {"f": 0, "x": 3, "a": 2, "s": 8}
    assert {finalist.picked_on for finalist in final_race.finalists(search, [], [])} == {5}


def test_the_final_race_reserves_the_missing_runs():
    final = Final(6, slow=[16, 16], quick=[1, 1])
    field = [Finalist(config, 0) for config in final.configs.values()]
    seconds = final_race.MARGIN * (4 * 16 + 4 * 8.5)  # none is taken to be quicker than the mean of all runs
    assert final_race.cost(final.search, field, 0) == pytest.approx((seconds + 16.5, seconds, 8))


def test_the_start_and_the_incumbent_meet_on_fresh_pairs_first_and_then_quick_finalists_go_first():
    final = Final(8, start=[], best=[1] * 4, slow=[16] * 4, quick=[1] * 4)
    final.search.commit(incumbent=final.configs["best"])
    field = [Finalist(final.configs[name], 0, 4) for name in ("best", "slow", "quick", "start")]
    runs = [(r.config.active["x"], int(r.key.instance)) for r in next(final_race.race(final.search, field)).runs]
    assert runs[:8] == [(name, i) for i in range(4, 8) for name in ("best", "start")]
    assert [name for name, _ in runs if name in ("slow", "quick")][:2] == ["quick"] * 2


@pytest.mark.parametrize("approach", APPROACHES)
@pytest.mark.parametrize("shuffled", [True, False])
def test_a_list_that_is_sorted_by_family_does_not_mislead(approach, shuffled):
    """`a` is a little faster on the first half of the list, and times out on the second."""

    def solver(active, i):
        return 1 - 0.03 * int(active["b"]) - (0.1 * int(active["a"]) if i < 100 else -9 * int(active["a"]))

    keys = {"approach": approach, "instance_shuffle": shuffled, "overall_obj": "par10", "cutoff_time": 5}
    assert Tuned("a {0, 1, 2} [0]\nb {0, 1, 2} [0]", solver, 200, tuner_timeout=100, **keys).best["a"] == "0"


@pytest.mark.parametrize("approach", ["racing", "focused", "paramils"])
def test_a_default_that_is_the_best_is_seldom_replaced_by_worse(approach):
    def is_worse(seed):
        task, keys = well_tuned(seed), {"overall_obj": "par10", "cutoff_time": 5, "tuner_timeout": 15, "num_run": seed}
        tuned = Tuned(task.params(), task.runtime, 200, slots=32, approach=approach, instance_shuffle=True, **keys)
        return task.score(tuned.best) > 1.05 * task.score(task.default)

    assert sum(map(is_worse, range(8))) <= 1


def test_the_pareto_cost_is_the_mean_of_a_pareto_tail():
    times = [3 / ((k + 0.5) / 100_000) for k in range(100_000)]
    mean = statistics.fmean(time if time < 300 else 3000 for time in times)
    assert pareto_cost(3, 300, 10) == pytest.approx(mean, rel=1e-3)


def test_a_stopped_run_is_estimated_from_the_longer_runs_of_its_configuration():
    history, results = comparison(40, overall_obj="par10")
    for name, first, long in (("light", 0, 8), ("heavy", 20, 101)):
        for i, cost in enumerate([1] * 10 + [long] * 9, first):
            history.add(run(name, i, cost))
        history.add(run(name, first + 19, 4, "capped"))
    prior = pareto_cost(4, 100, 10)
    for name, index, long in (("light", 19, 8), ("heavy", 39, 1000)):
        low, high = ((9 * long + 3 * factor * prior) / 12 for factor in (1, 2))
        assert low < costs_of(results, name)[index].value < high


def test_a_stopped_run_costs_more_on_an_instance_that_stops_everyone():
    history, results = comparison(2, overall_obj="par10")
    for name in "abcdefgh":
        history.add(run(name, 0, 4, "capped"))
        history.add(run(name, 1, 4, "capped") if name == "a" else run(name, 1, 0.5))
    costs = costs_of(results, "a")
    assert costs[0].value > 3 * costs[1].value > 12


def test_a_longer_cap_gives_no_advantage():
    history, results = comparison(1, overall_obj="par10")
    history.add(run("short", 0, 4, "capped"))
    history.add(run("long", 0, 6))
    assert not Matched(costs_of(results, "long"), costs_of(results, "short"), [0], by_median=False).is_better


def test_a_score_leaves_out_runs_that_have_only_begun():
    history, results = comparison(5)
    for i, (cost, outcome) in enumerate([(2, "solved"), (4, "solved"), (0.1, "capped")]):
        history.add(run("a", i, cost, outcome))
    assert score_so_far(results, "a") == (2, 3)


partial_costs = st.lists(st.tuples(st.floats(0.01, 99), st.booleans()), min_size=6, max_size=6)


@given(partial_costs, partial_costs, st.booleans())
@settings(max_examples=300)
def test_a_stopped_run_is_never_the_faster_and_a_comparison_reads_the_same_both_ways(a, b, by_median):
    history, results = comparison(6)
    for name, own in (("a", a), ("b", b)):
        for i, (cost, is_stopped) in enumerate(own):
            history.add(run(name, i, cost, "capped" if is_stopped else "solved"))
    first, second = costs_of(results, "a"), costs_of(results, "b")
    for i, (time, is_stopped) in enumerate(a):
        assert time * (1 - 1e-9) <= first[i].value <= 100
        assert not (is_stopped and Matched(first, second, [i], by_median=by_median).is_better)
    there, back = (Matched(x, y, range(6), by_median=by_median) for x, y in ((first, second), (second, first)))
    assert there.lead() == pytest.approx(-back.lead())
    assert not (there.is_better and back.is_better)


def test_the_lead_is_a_t_test_on_the_scale_of_the_normal():
    """A t of 2.262 on 9 degrees of freedom has the same tail as a normal deviate of 1.96."""
    gains = [2.262 / math.sqrt(9) + sign for sign in (1, -1) * 5]
    rival, holder = {i: Cost(5 - gain) for i, gain in enumerate(gains)}, dict.fromkeys(range(10), Cost(5))
    assert Matched(rival, holder, range(10), by_median=False).lead() == pytest.approx(1.96, abs=0.02)


@pytest.mark.parametrize("approach", ["racing", "focused"])
def test_the_start_is_kept_measured_during_the_search(approach):
    def watch(driver):
        if driver.ledger.runs > 900 and not seen:
            seen.append(snapshot_of(driver, "running"))

    seen, land = [], generate("small", 1)
    keys = {"approach": approach, "max_runs": 1100, "run_obj": "quality", "overall_obj": "mean", "fidelity_step": 9}
    Tuned(land.params(), lambda active, i: ("ok", 1, land.runtimes(active, [i])[0]), 100, watch=watch, **keys)
    assert not seen[0].is_start
    assert seen[0].matched_runs >= 0.7 * min(30, seen[0].n_runs) > 5


@pytest.mark.parametrize("approach", ["focused", "racing"])
def test_a_race_of_a_few_runs_still_compares_the_incumbent_with_the_start(approach):
    keys = {"max_runs": 30, "deterministic": False, "slots": 2, "approach": approach}
    assert Tuned(*table(start=[9], fair=[5], best=[1]), 1, **keys).best == {"x": "best"}
