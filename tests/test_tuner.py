"""The tuner around the approaches: its interface, deepening, repeats and the final race."""

import math
import re
from unittest.mock import patch

import pytest
from landscape import generate
from simulation import Answer, simulate
from support import ROOT
from trajectories import digest
from virtual import GRID, Tuned, history_of, rough, table

from ramparils_hpc.choices import APPROACHES, ApproachChoice
from ramparils_hpc.records import Run
from ramparils_hpc.scenario.problem import read_problem
from ramparils_hpc.scenario.source import from_mapping
from ramparils_hpc.search import tuner
from ramparils_hpc.search.racing.intensifier import Intensifier
from ramparils_hpc.units import significant

PINNED = [line.split() for line in (ROOT / "tests/trajectories.txt").read_text().splitlines()]


@pytest.mark.parametrize(("approach", "variant", "pinned"), PINNED)
def test_the_ils_decides_as_it_always_has(approach, variant, pinned):
    assert digest(approach, variant) == pinned


@pytest.mark.parametrize("approach", APPROACHES)
def test_a_tuner_needs_only_to_be_asked_and_told(approach, tmp_path):
    (tmp_path / "params.txt").write_text("a {0, 1, 2} [0]\nb {0, 1, 2} [0]")
    keys = {"algo": "true", "paramfile": "params.txt", "instances": ["x", "y"], "cutoff_time": 9, "max_runs": 99}
    problem = read_problem(from_mapping(keys | {"execdir": tmp_path, "approach": approach}))
    core = tuner.Tuner(problem, history_of(problem.scenario, problem.space), {}, {})
    while want := core.ask(slots=1, width=1):
        if request := next(iter(want.runs), None):
            runtime = 5 - sum(map(int, request.config.active.values()))
            core.tell(Run(*request.key, "ok", "solved", runtime, False, 0, "", runtime, 0, "search"), request.config)
    assert core.is_finished
    assert core.incumbent.active == {"a": "2", "b": "2"}


@pytest.mark.parametrize("keys", [{}, {"repeats": 2, "iterative_deepening": True}], ids=str)
def test_the_manuals_own_approach_works(keys):
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[1], names)
    with (
        patch.dict(APPROACHES, toy=ApproachChoice("toy")),
        patch.object(tuner, "implementation", {"toy": names["RandomSearch"]}.get),
    ):
        tuned = Tuned(*table(start=[3, 3], good=[1, 2], fair=[2, 2]), 2, approach="toy", **keys)
    assert tuned.best == {"x": "good"}
    assert tuned.search.state.exhausted


@pytest.mark.parametrize("approach", APPROACHES)
def test_a_quality_from_a_short_cutoff_is_not_reused_under_a_longer_one(approach, tmp_path):
    """The default is the best at every cutoff, and every configuration gains from more time."""

    def solver(active, key):
        return Answer("ok", 0.5, 10 + sum(map(int, active.values())) + 96 / key.cutoff)

    keys = {"instances": map(str, range(8)), "cutoff_time": 8, "max_runs": 300, "approach": approach}
    keys |= {"run_obj": "quality", "overall_obj": "mean", "iterative_deepening": True}
    driver = simulate(tmp_path, GRID, solver, keys)
    assert set(driver.search.state.incumbent.active.values()) == {"0"}
    assert driver.search.trajectory[-1].score == 10 + 96 / 8


def rows_known_at_each_start(solver, **keys):
    rows, begin = [], Intensifier.run

    def noting(intensifier):
        rows.append(intensifier._selector.surrogate.rows)
        return begin(intensifier)

    with patch.object(Intensifier, "run", noting):
        Tuned(GRID, solver, 40, approach="racing", **keys)
    return rows


def test_the_surrogate_keeps_what_it_has_learnt_in_the_next_phase():
    _, *later = rows_known_at_each_start(rough(), iterative_deepening=True, cutoff_time=8)
    assert min(later) > 0


def test_the_surrogate_keeps_what_it_has_learnt_when_the_incumbent_is_refuted(tmp_path):
    ranks = {}

    def solver(active, i):
        """With p=3 it is ten times as fast, and wrong on all but the first 20 instances that it meets."""
        if active["p"] != "3":
            return "SAT", 1 + rough()(active, i), 0
        return "SAT" if ranks.setdefault(i, len(ranks)) < 20 else "UNSAT", (1 + rough()(active, i)) / 10, 0

    (tmp_path / "train.txt").write_text("".join(f"{i} SAT\n" for i in range(40)))
    keys = {"instances": None, "instance_file": "train.txt", "folder": tmp_path}
    _, *later = rows_known_at_each_start(solver, **keys)
    assert min(later) > 0


@pytest.mark.parametrize("seed", range(3))
def test_the_finalists_of_repeats_have_their_runs_in_common(seed):
    land = generate("prover", seed)
    keys = {"approach": "racing", "repeats": 3, "slots": 8, "tuner_timeout": 30, "cutoff_time": 5, "confirm": 0}
    tuned = Tuned(land.params(), lambda active, i: land.runtimes(active, [i])[0], 100, num_run=seed, **keys)
    lead = tuned.search.results
    for search in tuned.driver.tuner.searches:
        chosen = search.trajectory[-1 - (search is tuned.search)]
        assert lead.begun(chosen.config.id) >= chosen.n_runs >= 3


def test_the_summary_has_one_matched_comparison(project):
    shown = project.call().stderr
    assert re.findall(r"^Score +(.*)", shown, re.MULTILINE) == [
        "mean runtime 0.01 against the default's 0.05, a speed-up of 5.00x, on 6 runs of 6 that both have"
    ]
    assert significant(math.pi, 2718.28) == ["3.14", "2720"]
    assert significant(50_000_100, 49_980_500) == ["50000000", "49980000"]


def test_an_unknown_key_does_not_list_all_the_others(project):
    project.scenario(zzz=1)
    error = project.call(expect=2).stderr
    assert "unknown key 'zzz'" in error
    assert len(error) < 200
