"""What a run has learnt: importance, effects, the convergence curve and the advice."""

import math
from random import Random
from statistics import fmean

import calibration
import pytest
from virtual import RESCUE, Tuned, rescued

from ramparils_hpc import ablate, load
from ramparils_hpc.analysis.advice import _edge
from ramparils_hpc.analysis.convergence import standings
from ramparils_hpc.analysis.effects import learn
from ramparils_hpc.space.parse import parse_space

PARAMS = "big {a, b, c} [a]\nsmall {a, b} [a]\nleft {a, b} [a]\nright {a, b} [a]\n" + "".join(
    f"dead{n} {{a, b, c}} [a]\n" for n in range(4)
)
FACTORS = {("big", "b"): 0.25, ("big", "c"): 3, ("small", "b"): 0.7}


def solver(active, i):
    """Instances differ a hundredfold, so the plain mean of a value's runs says mostly which instances it met."""
    pair = 2.5 if active["left"] == active["right"] == "b" else 1
    noise = Random(f"{sorted(active.items())}{i}").lognormvariate(0, 0.2)
    return 0.2 * 10 ** (i % 20 / 10) * pair * noise * math.prod(FACTORS.get(item, 1) for item in active.items())


@pytest.fixture(scope="module", params=["racing", "focused"])
def tuned(request, tmp_path_factory):
    keys = {"approach": request.param, "overall_obj": "par10", "cutoff_time": 20, "instance_shuffle": True}
    return Tuned(PARAMS, solver, 40, folder=tmp_path_factory.mktemp("tuned"), tuner_timeout=400, **keys)


def test_real_parameters_rank_first_and_effects_are_near_the_truth_despite_capping(tuned):
    assert (tuned.runs.outcome == "capped").mean() > 0.05
    learnt = learn(tuned.driver.problem, tuned.driver.checkpoint.folder, tuned.search.state.incumbent)
    assert next(iter(learnt.importance)) == "big"
    assert all(share < learnt.importance["small"] / 10 for name, share in learnt.importance.items() if "dead" in name)
    # The ILS spends its runs on a few instances, which cannot show that a parameter is dead on the others.
    assert learnt.dead == [f"dead{n}" for n in range(4)] * (tuned.search.scenario.approach == "racing")
    assert list(learnt.interactions) == [("left", "right")]
    for row in learnt.effects:
        if row.parameter not in ("left", "right"):
            assert 1 + row.effect == pytest.approx(FACTORS.get((row.parameter, row.value), 1), rel=0.25)


def test_incumbents_are_scored_on_one_set_of_runs(tuned):
    ids = list(tuned.trajectory.config_id)
    found = standings(tuned.driver.problem, tuned.driver.checkpoint.folder, ids[-1], set(ids))
    assert len({standing.of for standing in found.values()}) == 1
    instances = set(tuned.runs[tuned.runs.config_id == ids[-1]].instance)
    for config in (tuned.search.start, tuned.search.state.incumbent):
        runtimes = [solver(config.active, i) for i in instances]
        cost, _, runs, of = found[config.id]
        assert cost == pytest.approx(fmean(t if t < 20 else 200 for t in runtimes), rel=0.1 if runs == of else 0.4)


@pytest.mark.parametrize("kind", ["heavy", "quality"])
def test_intervals_cover_the_true_effects(kind):
    found = calibration.check_effects("prover", 0, kind)
    assert found["covered"] >= 0.9
    assert (found["real before dead"], found["falsely dead"]) == (1, 0)


@pytest.mark.parametrize(
    ("line", "value", "side"),
    [
        ("integer [10, 1000] [100] log", "1000", "up"),
        ("integer [10, 1000] [100] log", "10", "down"),
        ("integer [10, 1000] [100] log", "20", ""),
        ("integer [1, 1000] [100]", "1", ""),
        ("real [0, 1] [0.5]", "0", ""),
        ("real [0, 1] [0.5]", "1", ""),
        ("{2, 4, 8} [4]", "8", "up"),
        ("{0, 1, 2} [1]", "2", ""),
        ("{a, b, c} [b]", "c", ""),
    ],
)
def test_only_an_end_that_is_no_natural_limit_is_an_edge(line, value, side):
    assert _edge(parse_space(f"x {line}", "-").parameters["x"], value) == side


def test_the_summary_and_the_report_say_what_to_do_next(project):
    params = "size {2, 4, 8} [2]\nvoid {a, b} [a]\nvain {a, b, c} [a]"
    keys = {"instances": [f"i{n}" for n in range(15)], "approach": "basic", "pruning": False}
    project.shell_wrapper("say OK, 0.$((9 - $4))${1:1}, 0", params, **keys)
    steps = project.call().stderr.partition("\nNext")[2]
    page = (project.folder / project.call("report", project.out).stdout.strip()).read_text()
    for advice in ("Widen the range of size upward", "difference: void, vain.", "Do not add time", "Test on held-out"):
        assert advice in steps
        assert advice in page.partition("What to do next")[2]
    frames = load(project.out)
    assert frames.importance.round(2).to_dict() == {"size": 1, "void": 0, "vain": 0}
    assert list(frames.effects) == ["parameter", "value", "effect", "low", "high", "runs"]
    assert load([project.out]).importance[str(project.out)].equals(frames.importance)


def test_ablate_keeps_to_its_budget_and_still_finds_what_matters(project):
    params = "".join(f"p{n:02} {{0, 1}} [0]\n" for n in range(30))
    body = 'ones=$(grep -o " 1" <<< "${*:3}" | wc -l); say OK, $((400 - 300 * ${18} - 2 * ones))e-3, 0'
    keys = {"instances": [f"i{n}" for n in range(6)], "approach": "racing", "max_runs": 400, "confirm": 0}
    project.shell_wrapper(body, params, cores=1, **keys)
    changes = project.call().stdout.count("'1'")
    result = ablate(project.out, max_runs=90)
    assert changes * 6 > 90 >= (project.runs.purpose == "ablation").sum()
    first = result.steps.iloc[0]
    assert first.change == "p07: 0 -> 1"
    assert first.low <= first.gain == pytest.approx(400 / 98)
    assert result.steps.share.sum() == pytest.approx(1)
    assert result.steps.gain.prod() == pytest.approx(result.total.gain)


@pytest.mark.parametrize("budget", [{"max_runs": 600}, {"tuner_timeout": 800}], ids=str)
def test_a_switch_that_only_rescues_timeouts_is_important_and_not_dead(tmp_path, budget):
    tuned = Tuned(
        RESCUE, rescued, 40, folder=tmp_path, approach="racing", cutoff_time=60, overall_obj="par10", **budget
    )
    learnt = learn(tuned.driver.problem, tmp_path, tuned.search.state.incumbent)
    assert learnt.importance["rescue"] > 0.1 > 100 * max(learnt.importance["junk"], learnt.importance["vain"])
    assert "rescue" not in learnt.dead
