"""Outages, broken and slow nodes, and noise, in virtual time. `test_mishaps.py` has them with real processes."""

import math
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulation import Killed
from virtual import Tuned

from ramparils_hpc.errors import InputError, TuningError
from ramparils_hpc.target.answer import Answer

SPACE = "".join(f"{name} {{0, 1, 2, 3, 4}} [0]\n" for name in "abc")
OPTIMUM = dict.fromkeys("abc", "4")
CRASH = Answer("CRASHED", 0.001)
SYMPTOMS = {"crash": CRASH, "quick timeout": Answer("TIMEOUT", 0.001)}
both = pytest.mark.parametrize("approach", ["focused", "racing"])


def sloped(active, i):
    return 2 - 0.06 * int(active["a"]) - 0.05 * int(active["b"]) - 0.04 * int(active["c"]) + i % 5 / 100


def tune(machine=None, solver=sloped, workers=1, **keys):
    cluster = {"workers": workers, "polled": workers > 1} | ({"machine": machine} if machine else {})
    slurm = {"idle_exit": 60}
    keys = {"tuner_timeout": 400, "overall_obj": "par10", "cutoff_time": 20, "slurm": slurm} | keys
    return Tuned(SPACE, solver, 10, cluster=cluster, **keys)


def outage(begin, end, symptom=CRASH):
    return lambda host, now, answer: symptom if begin <= now < end else answer


def assert_unharmed(tuned):
    assert tuned.best == OPTIMUM
    assert set(tuned.standing.outcome) <= {"solved", "capped"}
    assert not tuned.standing.query("outcome == 'solved'").duplicated(["config_id", "instance"]).any()


@both
@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("symptom", ["crash", "quick timeout"])
def test_an_outage_blames_no_one_and_stops_the_clock(approach, workers, symptom):
    tuned = tune(outage(30, 330, SYMPTOMS[symptom]), workers=workers, approach=approach, tuner_timeout=200)
    assert_unharmed(tuned)
    assert len(tuned.voided)
    assert tuned.driver.pool.backend.now() - tuned.driver.ledger.elapsed > 280
    assert not tuned.driver.pool.backend.placement.dropped


@both
@given(st.lists(st.tuples(st.floats(0, 100), st.floats(0.01, 30)), max_size=6), st.integers(1, 3))
@settings(max_examples=8)
def test_outages_of_any_length_at_any_time(approach, spells, workers):
    def machine(host, now, answer):
        return CRASH if any(3 + begin <= now < 3 + begin + length for begin, length in spells) else answer

    assert_unharmed(tune(machine, workers=workers, approach=approach))


@both
def test_an_outage_that_ends_before_any_run_has_succeeded(approach):
    assert_unharmed(tune(outage(0, 0.02), approach=approach))


def test_a_lasting_outage_ends_the_run_and_a_resume_finishes_it(tmp_path):
    with pytest.raises(TuningError, match=r"Gave up after waiting 0:01:40.*\n.*crashes now"):
        tune(outage(30, math.inf), folder=tmp_path, outage_timeout=100)
    assert_unharmed(tune(folder=tmp_path))


@both
def test_a_kill_during_an_outage_leaves_no_crash_behind(approach, tmp_path):
    def kill(driver):
        if driver.monitor.site.held:
            raise Killed

    tune(outage(30, 60), folder=tmp_path, watch=kill, approach=approach)
    assert_unharmed(tune(folder=tmp_path, approach=approach))


@both
@pytest.mark.parametrize("since", [0, 50])
@pytest.mark.parametrize("bad", ["node1", "node2"])
@pytest.mark.parametrize("symptom", ["crash", "quick timeout"])
def test_a_broken_node_is_dropped_and_named(approach, since, bad, symptom):
    def machine(host, now, answer):
        return SYMPTOMS[symptom] if host == bad and now >= since else answer

    tuned = tune(machine, workers=2, approach=approach)
    assert_unharmed(tuned)
    assert list(tuned.driver.pool.backend.placement.dropped) == [bad]
    assert f"The node {bad} is dropped" in tuned.log
    assert "node3" in set(tuned.standing.host)


@both
@pytest.mark.parametrize("since", [0, 50])
def test_the_only_node_is_given_up_if_another_works(approach, since):
    def machine(host, now, answer):
        return CRASH if host == "node1" and now >= since else answer

    def on_a_cluster(driver):
        driver.pool.backend.placement.has_choice = True

    tuned = tune(machine, approach=approach, watch=on_a_cluster)
    assert_unharmed(tuned)
    assert list(tuned.driver.pool.backend.placement.dropped) == ["node1"]
    assert tuned.log.count("is up") == 2


@both
def test_a_node_that_fails_now_and_then_is_dropped(approach):
    rng = Random(0)
    tuned = tune(
        lambda host, _, a: CRASH if host == "node2" and rng.random() < 0.1 else a, workers=2, approach=approach
    )
    assert_unharmed(tuned)
    assert list(tuned.driver.pool.backend.placement.dropped) == ["node2"]


@both
@pytest.mark.parametrize("since", [0, 60])
@pytest.mark.parametrize(("slow", "workers"), [("node1", 2), ("node2", 2), ("node3", 6)])
def test_a_slow_node_is_dropped_and_none_of_its_slow_results_stands(approach, since, slow, workers):
    def machine(host, now, answer):
        return answer._replace(runtime=answer.runtime * (2 if host == slow and now >= since else 1))

    tuned = tune(machine, workers=workers, approach=approach)
    assert_unharmed(tuned)
    assert tuned.standing.query("outcome == 'solved'").runtime.max() < 2.1
    left_by_itself = f"{slow} may have become slow before its worker left" in tuned.log
    assert left_by_itself or "slower than node" in tuned.driver.pool.backend.placement.dropped[slow]


@both
def test_jitter_drops_no_node_and_is_not_called_noise(approach):
    rng = Random(0)
    tuned = tune(
        lambda *call: call[2]._replace(runtime=call[2].runtime * rng.uniform(0.9, 1.1)), workers=4, approach=approach
    )
    assert len(tuned.controls) > 8
    assert not len(tuned.voided)
    assert not tuned.search.state.noise


@both
@pytest.mark.parametrize("slots", [1, 8])
@pytest.mark.parametrize("budget", [{"tuner_timeout": 600}, {"max_runs": 400}, {"cpu_budget": 900}], ids=str)
def test_real_crashes_are_blamed_at_little_cost(approach, slots, budget):
    def half_crash(active, i):
        return ("CRASHED", 0.05, 0) if (int(active["a"]) + int(active["b"])) % 2 else sloped(active, i)

    keys = {"tuner_timeout": None} | budget
    tuned = tune(solver=half_crash, approach=approach, slots=slots, **keys)
    assert (tuned.runs.outcome == "crashed").sum() > 15
    assert not len(tuned.voided)
    spent = len(tuned.controls) if "max_runs" in budget else tuned.controls.wall_time.sum()
    assert 0 < spent <= 0.02 * next(iter(budget.values())) * (slots if "tuner_timeout" in budget else 1)


@both
def test_an_outage_that_looks_like_the_configurations_crashes(approach):
    def solver(active, i):
        return ("CRASHED", 0.001, 0) if active["a"] == "1" else sloped(active, i)

    tuned = tune(outage(60, 90), solver, approach=approach)
    crashing = {key.config_id for active, key in tuned.calls if active["a"] == "1"}
    assert tuned.best == OPTIMUM
    assert set() < set(tuned.standing.query("outcome == 'crashed'").config_id) <= crashing


def noisy(signal, seed):
    rng = Random(seed)
    return lambda active, i: 0.2 + 4 * rng.random() + signal * sum(map(int, active.values()))


@both
def test_a_noisy_solver_does_not_hand_the_win_to_luck(approach):
    winners = [tune(solver=noisy(0.1, seed), approach=approach, num_run=seed) for seed in range(6)]
    assert all(tuned.search.state.noise > 0.2 for tuned in winners)
    assert sum(set(tuned.best.values()) == {"0"} for tuned in winners) >= 5
    fresh, searched = (set(winners[0].runs.query(f"purpose == '{p}'").seed) for p in ("confirm", "search"))
    assert fresh and not fresh & searched


@both
def test_a_noisy_solver_is_still_tuned_and_resumes(approach, tmp_path):
    def solver(active, i, rng=Random(0)):  # noqa: B008
        return rng.uniform(0.3, 1.7) * (1 if active["b"] == "3" else 3)

    for budget in (300, 400):
        tuned = tune(solver=solver, approach=approach, folder=tmp_path, tuner_timeout=budget)
        assert tuned.search.state.noise
        assert tuned.best["b"] == "3"
    assert not tuned.standing.query("outcome == 'solved'").duplicated(["config_id", "instance", "seed"]).any()


@pytest.mark.parametrize("run_obj", ["runtime", "quality"])
def test_a_solver_that_has_changed_unseen_is_refused_on_resuming(run_obj, tmp_path):
    def version(factor):
        return lambda active, i: ("ok", factor * sloped(active, i), factor * sloped(active, i))

    before = tune(solver=version(1), folder=tmp_path, tuner_timeout=50, run_obj=run_obj, overall_obj="mean")
    with pytest.raises(InputError, match="other results than those recorded"):
        tune(solver=version(2.5), folder=tmp_path, tuner_timeout=99, run_obj=run_obj, overall_obj="mean")
    after = tune(solver=version(1), folder=tmp_path, tuner_timeout=50, run_obj=run_obj, overall_obj="mean")
    assert after.runs.equals(before.runs)


@both
def test_results_from_a_spell_of_slowness_are_voided_on_a_single_machine(approach):
    def machine(host, now, answer):
        return answer._replace(runtime=answer.runtime * (3 if 30 < now < 400 else 1))

    tuned = tune(machine, approach=approach, tuner_timeout=600)
    assert_unharmed(tuned)
    assert tuned.standing.query("outcome == 'solved'").runtime.max() < 2.1


@both
@pytest.mark.parametrize("length", [1.5, 60])
@pytest.mark.parametrize("begin", [2.5, 20])
@pytest.mark.parametrize(
    ("run_obj", "time", "junk"), [("runtime", 0.01, 0), ("quality", 1, 0), ("quality", 0.01, 1e20)]
)
def test_an_outage_that_looks_like_success_is_voided(approach, length, begin, run_obj, time, junk):
    def solver(active, i):
        return "ok", sloped(active, i), 100 + sloped(active, i)

    machine = outage(begin, begin + length, Answer("ok", time, junk))
    tuned = tune(machine, solver, approach=approach, run_obj=run_obj, overall_obj="mean")
    assert_unharmed(tuned)
    assert tuned.standing.query("outcome == 'solved'").runtime.min() > 1


@both
def test_a_spell_of_slowness_that_ends_while_controls_look_at_it_is_voided(approach):
    slow_controls = []

    def watch(driver):
        host = driver.monitor.site.hosts.get("node1")
        slow_controls.extend({run.offset for run in host.timings if run.runtime > 3} if host else ())

    def machine(host, now, answer):
        ends.extend([now + 8] * bool(slow_controls and not ends))
        return answer._replace(runtime=answer.runtime * (3 if 30 < now < min(ends, default=math.inf) else 1))

    ends = []
    tuned = tune(machine, approach=approach, watch=watch, tuner_timeout=600)
    assert "No more runs go" not in tuned.log
    assert_unharmed(tuned)
    assert tuned.standing.query("outcome == 'solved'").runtime.max() < 2.1


def test_a_kill_in_the_final_race_keeps_its_finalists(tmp_path):
    def kill(driver):
        if driver.search.state.stage == "confirm":
            driver.checkpoint.sync()
            raise Killed

    keys = {"approach": "racing", "folder": tmp_path, "tuner_timeout": 40, "confirm": 0.3}
    finalists = tune(watch=kill, **keys).search.state.finalists
    assert len(finalists) > 1
    assert tune(watch=kill, **keys).search.state.finalists == finalists


@both
def test_a_node_that_slows_down_just_before_a_resume_keeps_none_of_its_slow_results(approach, tmp_path):
    def slower_from(since):
        return lambda host, now, run: run._replace(
            runtime=run.runtime * (2.3 if host == "node1" and now >= since else 1)
        )

    def kill(driver):
        if driver.pool.backend.now() > 19:
            driver.checkpoint.sync()
            raise Killed

    killed = tune(slower_from(10), workers=2, approach=approach, folder=tmp_path, watch=kill)
    assert killed.standing.query("outcome == 'solved'").runtime.max() > 3
    tuned = tune(slower_from(0), workers=2, approach=approach, folder=tmp_path)
    assert_unharmed(tuned)
    assert tuned.standing.query("outcome == 'solved'").runtime.max() < 2.1


def test_late_results_from_a_node_that_an_earlier_driver_dropped_are_voided():
    dropped_at = []

    def inherit_the_drop(driver):
        """After a resume, the pool knows that the node was dropped, but the monitor has never seen its fault."""
        if driver.pool.backend.now() > 10 and not dropped_at:
            dropped_at.append(driver.ledger.elapsed)
            driver.pool.roster.drop("node2", "it is slow")

    tuned = tune(workers=3, watch=inherit_the_drop)
    assert tuned.standing.query("host == 'node2'").elapsed.max() <= dropped_at[0] + 0.001
    assert set(tuned.voided.reason) == {"on node2, it is slow"}
