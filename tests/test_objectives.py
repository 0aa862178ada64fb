"""Maximised, scale-free and solved-count objectives, and anytime solvers."""

import json
import math
import shutil
from random import Random

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT
from virtual import GRID, Tuned, comparison, scenario, table

from ramparils_hpc import InputError, load, specialize
from ramparils_hpc.history.objective import Objective
from ramparils_hpc.history.references import Gap, Percentile
from ramparils_hpc.history.scaled import area_of
from ramparils_hpc.records import Run
from ramparils_hpc.scenario.problem import from_file, read_problem

APPROACHES = ["racing", "focused", "paramils", "basic"]
qualities = st.lists(st.integers(-(10**6), 10**6).map(float), min_size=1, max_size=12)


def read(project, **keys):
    project.scenario(**keys)
    return read_problem(from_file(project.folder / "scenario.yaml"))


@given(qualities, st.sampled_from([1 / 1024, 1024]))
def test_gaps_start_at_0_keep_the_order_and_do_not_depend_on_the_unit(values, unit):
    gaps = list(map(Gap.among(values, None), sorted(set(values))))
    assert gaps[0] == 0
    assert gaps == sorted(set(gaps))
    assert gaps == [Gap.among([unit * v for v in values], None)(unit * v) for v in sorted(set(values))]


def test_a_gap_is_relative_to_the_best_unless_that_is_near_zero():
    assert Gap.among([110, 120], 100)(110) == pytest.approx(0.1)
    assert Gap.among([-100, -90], None)(-90) == pytest.approx(0.1)
    assert Gap.among([0, 4, 8], None)(8) == 2
    assert Gap.among([1e-9, 4, 8], None)(8) == pytest.approx(2)


@given(qualities, qualities)
def test_a_better_quality_has_a_lower_rank_even_if_it_is_new(known, others):
    ranks = list(map(Percentile(known), sorted({*known, *others})))
    assert ranks == sorted(set(ranks))
    assert all(0 <= Percentile(known)(quality) <= 1 for quality in known)


def test_the_area_counts_a_whole_gap_until_the_first_solution():
    gap = Gap(100, 100)
    assert area_of([], gap, 10) == 1
    assert area_of([(1, 900), (2, 150), (6, 100), (11, 50)], gap, 10) == pytest.approx((2 + 4 * 0.5) / 10)


def test_a_new_best_quality_changes_the_gaps_of_earlier_runs():
    history, results = comparison(1, run_obj="quality", overall_obj="relative")
    for name, quality in (("first", 200), ("second", 100)):
        history.add(Run(name, "0", -1, 100, "ok", "solved", 1, False, quality, "", 0, 0, "search"))
        history.revise(now=True)
    assert [results.score(name, 1) for name in ("first", "second")] == [1, 0]


def test_a_tolerance_around_a_gap_is_not_a_share_of_it():
    objectives = [Objective.of(scenario(run_obj="quality", overall_obj=name)) for name in ("mean", "relative")]
    assert [objective.magnitude(-0.25) for objective in objectives] == [0.25, 1]


@pytest.mark.parametrize("approach", APPROACHES)
@pytest.mark.parametrize(("overall", "winner"), [(None, "most"), ("rank", "most"), ("mean", "huge")])
@pytest.mark.parametrize("sign", [1, -1])
def test_two_huge_instances_outvote_eighteen_only_under_the_mean(approach, overall, winner, sign):
    sizes = [1e6 if i in (3, 12) else 100 for i in range(20)]
    params, quality = table(
        start=[1.2 * size for size in sizes],
        most=[size * (1.02 if size > 100 else 1) for size in sizes],
        huge=[size * (1 if size > 100 else 1.1) for size in sizes],
    )
    keys = {"run_obj": "quality", "maximize": sign < 0, "overall_obj": overall, "approach": approach}
    assert Tuned(params, lambda active, i: ("ok", 1, sign * quality(active, i)), 20, **keys).best == {"x": winner}


@pytest.mark.parametrize("approach", APPROACHES)
@pytest.mark.parametrize(("overall", "winner"), [("par10", "quick"), ("solved", "sure")])
def test_one_more_solved_instance_outweighs_any_time_and_time_breaks_ties(approach, overall, winner):
    params, solver = table(start=[48] * 18 + [99] * 2, quick=[1] * 19 + [99], slow=[49] * 20, sure=[40] * 20)
    assert Tuned(params, solver, 20, overall_obj=overall, approach=approach, tuner_timeout=5000).best == {"x": winner}


def test_solved_counts_are_shown(project):
    project.write("test.txt", "t0\nt1\nt2\n")
    body = "[ $4 = 0 ] && [ ${1:1} != 0 ] && { say TIMEOUT, 5, 0; exit; }; say SAT, 0.$((1 + $4)), 0"
    keys = {"instances": ["i0", "i1", "i2", "i3"], "test_instance_file": "test.txt", "overall_obj": "solved"}
    project.shell_wrapper(body, "a {0, 1} [0]", **keys)
    assert "default 1 of 3, tuned 3 of 3" in project.call().stderr
    assert (project.status()["score"], load(project.out).trajectory.score.iloc[-1]) == (4, 4)


def test_a_maximised_quality_keeps_its_sign_and_needs_no_cutoff(project):
    project.write("test.txt", "t0\nt1\n")
    keys = {"maximize": True, "overall_obj": "mean", "cutoff_time": None, "test_instance_file": "test.txt"}
    project.shell_wrapper("say OK, 0.1, $((10 + 5 * $4))", "a {0, 1, 2} [1]", **keys)
    done = project.call()
    assert yaml.safe_load(done.stdout) == {"a": "2"}
    assert "default 15, tuned 20" in done.stderr
    frames = load(project.out)
    assert set(frames.runs.cost) == {10, 15, 20}
    assert frames.trajectory.score.iloc[-1] == project.status()["score"] == 20
    assert frames.effects.set_index("value").effect.idxmax() == "2"


def test_gaps_are_to_the_best_known_qualities_which_the_run_keeps(project):
    project.write("best.txt", "\ufeffinstance best\r\n\r\ni0 : 100\r\nt0 50\r\n")
    project.write("test.txt", "data/t0.tsp\n")
    keys = {"run_obj": "quality", "best_known_file": "best.txt", "test_instance_file": "test.txt"}
    project.shell_wrapper("say OK, 0.1, $((150 - 60 * $4))", "a {0, 1} [0]", **keys)
    project.call()
    (project.folder / "best.txt").unlink()
    assert sorted(project.runs.cost) == pytest.approx([-0.1, 0.5, 0.8, 2])
    assert json.loads(project.call("test", project.out, "--json").stdout)["scores"] == pytest.approx([2, 0.8])


@pytest.mark.parametrize(
    "text", ["i0 1.5\ni1 -2\n", "name,best\ni0,1.5\ni1,-2", "i0;1,5\ni1;-2\n;\n", "i0\t1.5\ni1\t-2"]
)
def test_best_known_files_as_users_save_them(project, text):
    project.write("best.txt", text)
    assert read(project, run_obj="quality", best_known_file="best.txt").best_known == {"i0": 1.5, "i1": -2}


@pytest.mark.parametrize(
    ("keys", "best", "message"),
    [
        ({"maximize": True, "run_obj": "runtime"}, "", "maximize is for a quality"),
        ({"overall_obj": "solved", "run_obj": "quality"}, "", "solved goes with"),
        ({"overall_obj": "area"}, "", "Add quality_pattern"),
        ({"overall_obj": "area", "quality_pattern": "(.)", "cutoff_time": None}, "", "needs a cutoff"),
        ({"cutoff_time": None}, "", "cutoff_time"),
        ({}, "other 1\n", "no row is for an instance such as i0"),
        ({}, "i0 1\ni1 many\n", "best.txt:2: 'many' is no number"),
        ({}, "i0 1\ni0 2\n", "best.txt:2: i0 has other values"),
        ({}, "i0,1,2\n", "several numbers"),
        ({}, "i0,1\n,2\n", "best.txt:2: the first cell is empty"),
    ],
)
def test_faulty_objectives_are_refused(project, keys, best, message):
    project.write("best.txt", best)
    with pytest.raises(InputError, match=message):
        read(project, **keys or {"run_obj": "quality", "best_known_file": "best.txt"})


def test_other_tools_entry_points_keep_the_mean(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    body = "[ $1 = big ] && say OK, 0, $((1000 - 10 * $4)) || say OK, 0, $((1 + $4))"
    project.shell_wrapper(body, "a {0, 1} [0]", instances=["big", "small"], run_obj="quality", approach="basic")
    assert specialize({}, "scenario.yaml") == {"a": "1"}
    assert yaml.safe_load(project.call().stdout) == {"a": "0"}
    keys = "algo = true\nparamfile = params.txt\ninstance_file = train.txt\nrun_obj = quality\nmaxEvals = 9\n"
    project.write("classic.txt", keys)
    assert read_problem(from_file(project.folder / "classic.txt")).scenario.overall_obj == "mean"


def test_a_quality_run_of_version_1_keeps_the_mean(project):
    shutil.copytree(ROOT / "tests/stored/1", project.folder, dirs_exist_ok=True)
    project.out = project.folder / "quality"
    project.call("run", "quality.yaml", "--out", "quality", "--set", "max_runs=40")
    runs = project.runs.dropna(subset="cost")
    assert len(runs) > 15
    assert runs.cost.equals(runs.quality)


# Python holds its output back unless that goes to a terminal.
ANYTIME = """import sys, time
time.sleep(0.1)
print("best", 300)
time.sleep(0.1 if sys.argv[1] == "--pace=quick" else 1.2)
print("best", 200)
time.sleep(60)
"""


def test_the_area_rewards_a_real_solver_for_being_good_early(project):
    project.write("solver.py", ANYTIME)
    keys = {"command": "python3 -S solver.py {params} {instance}", "algo": None, "quality_pattern": r"^best (\d+)"}
    project.shell_wrapper("", "pace {slow, quick} [slow]", overall_obj="area", cutoff_time=2, **keys)
    assert yaml.safe_load(project.call().stdout) == {"pace": "quick"}
    runs = project.runs.sort_values("cost")
    assert runs[["outcome", "quality"]].values.tolist() == [["stopped", 200]] * 2
    quick, slow = (json.loads(numbers)["curve"] for numbers in runs.numbers)
    assert [quality for _, quality in slow] == [300, 200]
    assert quick[-1][0] + 0.5 < slow[-1][0] < 2
    project.call("report", project.out)
    assert (project.out / "report/anytime.pdf").exists()


def improving(active, i):
    """Each parameter is best at 2, and the others make the solver slower and its end worse."""
    distance = sum(abs(int(value) - 2) for value in active.values()) + Random(f"{active}{i}").random() / 2
    points = [(time, (i + 1) * (100 + (1 + distance) * (2 + 1 / math.sqrt(time)))) for time in (0.1, 0.3, 1, 3, 9)]
    return "TIMEOUT", 10, points[-1][1], "", points


@pytest.mark.parametrize("objective", [{"overall_obj": "area"}, {"run_obj": "quality", "anytime": True}])
def test_hopeless_runs_are_stopped_unless_pruning_is_off(objective):
    keys = {"approach": "racing", "cutoff_time": 10, "quality_pattern": "(.)", "tuner_timeout": 1000} | objective
    paced, unpaced = (Tuned(GRID, improving, 10, pruning=pruning, **keys) for pruning in (True, False))
    behind = paced.runs.query("status == 'BEHIND'")
    assert (set(behind.outcome), set(behind.purpose)) == ({"capped"}, {"search"})
    assert behind.runtime.max() < 5.1
    assert "BEHIND" not in set(unpaced.runs.status)
    assert len(paced.runs) > 1.3 * len(unpaced.runs)
    assert set(paced.best.values()) == {"2"}


def test_a_forgotten_direction_is_pointed_out(project):
    assert "add `run_obj: quality`" in read(project, quality_pattern="(.)").notes[0]
    assert read(project, quality_pattern="(.)", anytime=True).scenario.run_obj == "quality"
    project.write("best.txt", "i0 100\n")
    project.shell_wrapper("say OK, 0.1, $((80 + $4))", "a {0, 1} [0]", best_known_file="best.txt")
    assert "Objective: mean relative gap; a lower quality is better" in project.call("check", "scenario.yaml").stdout
    assert "set `maximize: true`" in project.call().stderr
    project.scenario(algo=None, command="echo {params} {instance}", quality_pattern="cost (.)", maximize=True)
    assert "no match for quality_pattern" in project.call("check", "scenario.yaml", expect=1).stderr
