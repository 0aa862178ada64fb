"""Cases in which a careless configurator returns the wrong winner."""

import math
import os
from pathlib import Path

import pytest
from test_properties import APPROACHES
from virtual import GRID, Tuned, rough, table

from ramparils_hpc.display.journal import Journal
from ramparils_hpc.display.summary import summary as summarise
from ramparils_hpc.session.heartbeat import snapshot_of

pytestmark = pytest.mark.parametrize("approach", APPROACHES)


def quality(*costs):
    return [cost if isinstance(cost, tuple) else ("ok", 1, cost) for cost in costs]


def summary(tuned):
    return summarise(
        tuned.driver.tuner, Journal(tuned.driver.problem, Path(os.devnull)), snapshot_of(tuned.driver, "finished")
    )


@pytest.mark.parametrize("cheat", [("CRASHED", 0.001, 0), ("GaveUp", 0.001, 0), ("ok", -1, 0), ("ok", math.nan, 0)])
def test_a_quick_failure_does_not_win(approach, cheat):
    assert Tuned(*table(start=[3, 3], cheat=[cheat] * 2, good=[2, 2]), 2, approach=approach).best == {"x": "good"}


CRASH = ("CRASHED", 1, 0)
MEAN_QUALITY = {"run_obj": "quality", "overall_obj": "mean"}


@pytest.mark.parametrize(
    "costs",
    [
        {"start": quality(9, 9), "cheat": quality(("TIMEOUT", 50, 0), 1), "good": quality(5, 5)},
        {"start": quality(CRASH, 1), "good": quality(5e8, 5e8)},
        {"start": quality(-5, -5), "good": quality(100, -200), "fair": quality(-6, -6)},
        {"start": quality(9, 9), "cheat": quality(math.nan, 1), "good": quality(5, 5)},
        {"start": quality(("TIMEOUT", 50, 9), 9), "good": quality(("TIMEOUT", 50, 3), 0)},
        {"start": quality(CRASH, 1, 9), "good": quality(100, CRASH, 8)},
    ],
)
def test_quality(approach, costs):
    assert Tuned(*table(**costs), len(costs["good"]), approach=approach, **MEAN_QUALITY).best == {"x": "good"}


def test_quality_is_capped_only_with_a_floor(approach):
    costs = {"good": quality(*[-4] * 8), "bad": quality(*[100] * 8)}
    keys = {"slots": 1, "approach": approach, "initial_fidelity": 8, "max_runs": 99} | MEAN_QUALITY
    floored, free = Tuned(*table(**costs), 8, quality_floor=-5, **keys), Tuned(*table(**costs), 8, **keys)
    assert floored.best == free.best == {"x": "good"}
    assert (len(floored.runs), len(free.runs)) == (9, 16)


def test_a_floor_that_proves_wrong_is_dropped(approach):
    costs = {"start": quality(-9, 20), "good": quality(30, -90)}
    tuned = Tuned(*table(**costs), 2, approach=approach, quality_floor=0, **MEAN_QUALITY)
    assert tuned.best == {"x": "good"}
    assert "below quality_floor" in summary(tuned)


def test_a_median_is_not_capped_by_its_sum(approach):
    tuned = Tuned(*table(start=[2, 2, 2], good=[49, 1, 1]), 3, approach=approach, overall_obj="median")
    assert tuned.best == {"x": "good"}


@pytest.mark.parametrize(("overall", "best"), [("mean", "risky"), ("par10", "safe"), ("mean1000", "safe")])
def test_the_penalty_decides_what_a_timeout_is_worth(approach, overall, best):
    assert Tuned(*table(safe=[30, 30], risky=[1, 99]), 2, approach=approach, overall_obj=overall).best == {"x": best}


def test_fast_on_the_first_instance_and_hopeless_on_the_rest(approach):
    def runtime(active, i):
        return 1 + 0.01 * int(active["q"]) if active["p"] == "0" else 99 if i else 0.1

    tuned = Tuned(GRID, runtime, 50, approach=approach, cutoff_time=5, tuner_timeout=40)
    assert tuned.best["p"] == "0"


@pytest.mark.parametrize("failure", [99, CRASH])
def test_a_default_that_fails_everywhere(approach, failure):
    tuned = Tuned(GRID, lambda active, i: 1 if active["s"] == "2" else failure, approach=approach, cutoff_time=3)
    assert tuned.best["s"] == "2"


def test_a_wrong_answer_cannot_win_however_many_give_it(approach):
    def solver(active, i):
        return ("UNSAT" if i == 2 else "SAT", 0.1, 0) if active["p"] != "0" else ("SAT", 4 - int(active["q"]), 0)

    tuned = Tuned(GRID, solver, approach=approach, slots=8)
    assert (tuned.best["p"], tuned.best["q"]) == ("0", "3")
    assert "contradict each other on 1 instance. On 2," in summary(tuned)


def test_the_majority_decides_where_the_default_has_no_answer(approach):
    answers = {"start": [99], "liar": [("Theorem", 1, 0)], "good": [("sat", 1.5, 0)], "slow": [("sat", 2, 0)]}
    assert Tuned(*table(**answers), 1, approach=approach, pruning=False).best == {"x": "good"}


def test_liars_that_share_a_value_do_not_outvote_the_sound(approach):
    def solver(active, i):
        if i % 2 == 0:
            return "SAT", 1 + 0.01 * int(active["p"]), 0
        return (
            ("UNSAT", 0.01, 0)
            if active["p"] == "3"
            else ("SAT", 30 - 5 * int(active["q"]) + 99 * (active["q"] < "2"), 0)
        )

    tuned = Tuned(GRID, solver, 6, approach=approach, overall_obj="par10", num_run=2, tuner_timeout=3000)
    assert tuned.best["p"] != "3"
    assert tuned.best["q"] >= "2"


def test_neither_side_wins_a_dispute_that_the_evidence_cannot_settle(approach):
    answers = {"start": [99], "yes": [("sat", 1, 0)], "no": [("unsat", 2, 0)]}
    tuned = Tuned(*table(**answers), 1, approach=approach, pruning=False)
    assert tuned.best == {"x": "start"}
    assert "neither could win" in summary(tuned)


@pytest.mark.parametrize("start", [[99, 99], [("sat", 0.5, 0), ("sat", 0.5, 0)]])
def test_the_instance_list_overrules_the_start_and_the_majority(approach, start, tmp_path):
    (tmp_path / "train.txt").write_text("0 SAT\n1,unsatisfiable\n")
    liar, sound = [("sat", 1, 0)] * 2, [("sat", 5, 0), ("unsat", 5, 0)]
    keys = {"instances": None, "instance_file": "train.txt", "folder": tmp_path, "approach": approach}
    tuned = Tuned(*table(start=start, a=liar, b=liar, good=sound), **keys)
    assert tuned.best == {"x": "good"}
    assert "The instance list says UNSAT" in summary(tuned)


@pytest.mark.parametrize("first", ["stopped", "finished"])
@pytest.mark.parametrize("anytime", [False, True])
@pytest.mark.parametrize("partial", [-1, 3])
def test_a_stopped_run_beats_a_finished_one_only_under_anytime(approach, first, anytime, partial):
    costs = {"stopped": quality(*[("TIMEOUT", 50, partial)] * 2), "finished": quality(9, 9)}
    tuned = Tuned(*table(**{first: costs[first]} | costs), 2, approach=approach, run_obj="quality", anytime=anytime)
    assert tuned.best == {"x": "stopped" if anytime else "finished"}


def test_the_final_race_takes_only_what_it_needs_within_its_share(approach):
    for n, earliest, latest in ((3, 285, 300.5), (5000, 255, 256)):
        tuned = Tuned(GRID + "v {0, 1, 2, 3} [0]", rough(), n, approach=approach, slots=8)
        assert earliest <= tuned.states.query("stage == 'confirm'").elapsed.min() <= latest
        assert tuned.driver.ledger.elapsed < 300.5
    assert "confirm" not in set(Tuned(GRID, rough(), approach=approach, confirm=0, tuner_timeout=30).runs.purpose)
