"""What the held-out test claims, and its options."""

import json
import math

import calibration
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ramparils_hpc.analysis import intervals
from ramparils_hpc.analysis.verdict import GAIN, TYPICAL_GAIN, UNCLEAR

HELD_OUT = "".join(f"t{n}\n" for n in range(12))
PAR10 = "30% faster, 3% timeouts"  # any world with that objective


def verdict_on(default, tuned, world=PAR10):
    return calibration.verdict_on(calibration._problem(world, len(default)), np.array([default, tuned], dtype=float))


@pytest.mark.parametrize("world", ["equal, heavy tails", "equal, relative", PAR10])
def test_claims_are_seldom_false(world):
    assert calibration.check_verdict(world, 30, 100)["false"] <= 0.05


@pytest.mark.parametrize("world", ["5 times faster, timeouts", "2% better, relative"])
def test_a_large_gain_is_claimed(world):
    assert calibration.check_verdict(world, 100, 20)[GAIN] >= 0.9


def test_without_a_timeout_in_sight_a_modest_gain_is_only_typical():
    verdict = verdict_on([1 + n / 30 for n in range(30)], [0.7 + n / 40 for n in range(30)])
    assert verdict.claim == TYPICAL_GAIN
    assert "up to 9.5%" in dict(verdict.rows())["Risk"]


def test_the_ratio_of_penalties_is_not_called_a_speed_up():
    rows = dict(verdict_on([2] * 15 + [math.inf] * 8, [1] * 23).rows())
    assert rows["Solved"] == "default 15 of 23, tuned 23 of 23"
    assert "par10 runtime: default 36.09, tuned 1; ratio 36.09x" in rows["Scores"]
    assert rows["Speed-up"].startswith("2.00x")


def test_twenty_wins_on_instances_of_all_sizes_are_clear():
    default = np.geomspace(10, 1e6, 20)
    assert verdict_on(default, default * np.linspace(0.97, 0.99, 20), "equal, relative").claim == GAIN


@given(st.lists(st.tuples(*[st.floats(0.01, 15)] * 2), min_size=5, max_size=8))
def test_swapping_the_two_turns_the_ratio_over_and_both_cannot_gain(runtimes):
    default, tuned = zip(*runtimes, strict=True)
    one, other = verdict_on(default, tuned), verdict_on(tuned, default)
    assert one.gain * other.gain == pytest.approx(1)
    assert one.interval[0] <= one.gain <= one.interval[1]
    assert not {one.claim, other.claim} <= {GAIN, TYPICAL_GAIN}
    assert verdict_on(default, default).claim == UNCLEAR


def test_the_bound_on_a_rate_is_clopper_and_pearsons():
    assert [intervals.highest_rate(seen, 30) for seen in (0, 3, 30)] == pytest.approx([0.095, 0.239, 1], abs=0.004)


def test_an_instance_with_many_seeds_counts_once(project):
    project.write("seeds.txt", "".join(f"{n} slow\n" for n in range(1, 21)) + "".join(f"1 t{n}\n" for n in range(6)))
    body = "[ $1$4 = slow1 ] && say OK, 0.9, 0 || say OK, 0.$((6 - 4 * $4)), 0"
    project.shell_wrapper(
        body, "a {0, 1} [0]", test_instance_seed_file="seeds.txt", deterministic=False, max_runs=30, confirm=0
    )
    project.call()
    verdict = json.loads(project.call("test", project.out, "--json").stdout)
    assert verdict["gain"] == pytest.approx(7 * 0.6 / (6 * 0.2 + 0.9))
    assert verdict["speed_up_interval"][0] < verdict["speed_up"] < verdict["speed_up_interval"][1]


def test_a_winner_that_is_clearly_worse_on_the_test_gives_way_to_the_start(project):
    project.write("test.txt", HELD_OUT)
    body = "[ ${1:0:1} = t ] && say OK, 0.$((1 + 8 * $4)), 0 || say OK, 0.$((5 - 4 * $4)), 0"
    project.shell_wrapper(body, "a {0, 1} [0]", test_instance_file="test.txt")
    for done in (project.call(), project.call("resume", project.out)):
        assert yaml.safe_load(done.stdout) == yaml.safe_load((project.out / "incumbent.yaml").read_text()) == {"a": "0"}
        assert "so the result is the default" in done.stderr
        assert "Add training instances" in done.stderr


def test_more_seeds_and_named_configurations(project):
    project.write("test.txt", HELD_OUT)
    keys = {"test_instance_file": "test.txt", "deterministic": False, "max_runs": 30, "confirm": 0}
    project.shell_wrapper("say OK, 0.$((9 - 4 * $4)), 0", "a {0, 1, 2} [0]", **keys)
    project.write("best.yaml", project.call().stdout)
    project.write("others.yaml", "paper: {a: 1}\n")
    options = "--seeds", 2, "--config", "others.yaml", "--config", "best.yaml"
    verdict = json.loads(project.call("test", project.out, *options, "--json").stdout)
    assert (verdict["runs"], verdict["configs"]["paper"]["gain"]) == (24, pytest.approx(5))
    assert (
        project.runs.query("purpose == 'test'").groupby(["config_id", "instance"]).seed.nunique().tolist() == [2] * 36
    )
    assert "the same" in project.call("test", project.out, *options).stdout.splitlines()[-1]
    project.assert_no_repeats()
    project.write("others.yaml", "paper:\n  a: 7\n")
    assert "others.yaml:2" in project.call("test", project.out, *options, expect=2).stderr


@pytest.mark.parametrize(("failures", "result"), [(2, "1"), (7, "0")])
def test_a_winner_that_gives_no_quality_is_called_out(project, failures, result):
    project.write("test.txt", HELD_OUT)
    body = f"[ ${{1:0:1}}$4 = t1 ] && [ ${{1:1}} -lt {failures} ] && exit 1; say OK, 0, $((9 - $4))"
    project.shell_wrapper(body, "a {0, 1} [0]", run_obj="quality", test_instance_file="test.txt")
    done = project.call()
    assert yaml.safe_load(done.stdout) == {"a": result}
    assert f"{failures} runs gave no quality, against the default's 0" in done.stderr
    assert "Find out why" in done.stderr
