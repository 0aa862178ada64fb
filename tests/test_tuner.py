"""The tuner around the approaches: its interface, deepening, repeats and the final race."""

import math
import re
import statistics
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from landscape import generate
from simulation import Answer, simulate
from support import ROOT
from trajectories import digest
from virtual import GRID, Tuned, comparison, history_of, rough, run, search_of, table

from ramparils_hpc.choices import APPROACHES, ApproachChoice
from ramparils_hpc.display.wording import significant
from ramparils_hpc.history import comparison as comparisons
from ramparils_hpc.records import Run
from ramparils_hpc.scenario.problem import read_problem
from ramparils_hpc.scenario.source import from_mapping
from ramparils_hpc.search import final_race, tuner
from ramparils_hpc.search.racing.intensifier import Intensifier
from ramparils_hpc.search.state import Finalist, NewIncumbent
from ramparils_hpc.space.parse import parse_space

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
    driver = simulate(tmp_path, GRID, solver, keys | {"run_obj": "quality", "iterative_deepening": True})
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
        assert lead.finished(chosen.config.id) >= chosen.n_runs >= 3


class Final:
    """A search whose configurations have these costs so far. The first is the start."""

    def __init__(self, n, keys=(), **costs):
        space = parse_space(table(**costs)[0], "-")
        self.search, self.configs = search_of(space, n, **dict(keys)), {x: space.config({"x": x}) for x in costs}
        for name, own in costs.items():
            for i, cost in enumerate(own):
                if cost is not None:
                    self.search.setting.history.add(run(self.configs[name].id, i, cost))

    def winner(self, **lost_on):
        field = [Finalist(self.configs[name], n) for name, n in lost_on.items()]
        return final_race.winner(self.search, field).active["x"]


def test_a_finalist_wins_only_on_a_prefix_that_both_have():
    final = Final(4, old=[1, 1, 9, 9], new=[2, 2, 2, 2], lucky=[None, 0.1, 0.1, 0.1], brief=[1, 1])
    assert final.winner(old=0, new=0) == final.winner(new=0, old=0) == "new"
    assert final.winner(new=0, lucky=0) == "new"
    assert final.winner(new=0, brief=2) == "brief"
    assert final.winner(new=0, brief=3) == "new"  # it lost its place on three runs, and has only two


def test_a_finalist_that_has_provably_lost_need_not_finish():
    final = Final(4, slow=[1, 30], quick=[2, 2, 2, 2])
    assert final.winner(slow=0, quick=4) == "quick"


def test_who_the_finalists_are():
    final = Final(9, **{name: [1] * 5 for name in "sabcdefx"})
    search, configs = final.search, final.configs
    search.trajectory += [NewIncumbent(configs[x], 1, n) for x, n in zip("sabcdef", (1, 8, 2, 3, 4, 5, 6), strict=True)]
    search.commit(incumbent=configs["f"], fidelity=6)

    def field(*challengers):
        return {config.active["x"]: n for config, n in final_race.finalists(search, [], list(challengers))}

    assert field() == {"f": 0, "e": 6, "d": 5, "c": 4, "a": 2, "s": 8}
    assert field(configs["x"]) == {"f": 0, "x": 5, "a": 2, "s": 8}


def test_the_final_race_reserves_the_missing_runs_and_starts_with_the_quick_finalist():
    final = Final(6, slow=[16, 16], quick=[1, 1])
    field = [Finalist(config, 0) for config in final.configs.values()]
    seconds = final_race.MARGIN * (4 * 16 + 4 * 8.5)  # none is taken to be quicker than the mean of all runs
    assert final_race.cost(final.search, field, 0) == pytest.approx((seconds + 16.5, seconds, 8))
    queue = [request.config.active["x"] for request in next(final_race.race(final.search, field)).runs]
    assert queue == ["quick"] * 4 + ["slow"] * 4


partial_costs = st.lists(st.tuples(st.integers(1, 9), st.sampled_from(["solved"] * 4 + ["capped", None])), max_size=8)


@given(partial_costs, partial_costs, st.integers(0, 8), st.sampled_from(["mean", "median"]))
@settings(max_examples=300)
def test_the_single_pass_gives_the_verdict_of_the_longest_prefix(a, b, at_least, overall):
    history, results = comparison(8, overall_obj=overall)
    for name, own in (("a", a), ("b", b)):
        for i, (cost, outcome) in enumerate(own):
            if outcome:
                history.add(run(name, i, cost, outcome))
    shared, longest = sorted(map(results.finished, "ab"))
    verdicts = (results.compare("a", "b", n) for n in range(longest, max(shared, at_least, 1) - 1, -1))
    assert results.compare_on_most("a", "b", at_least) == next((v for v in verdicts if v is not None), None)


def test_picking_the_winner_sorts_no_prefix_again_under_a_median():
    rng, sorted_costs = Random(0), []
    costs = {"long": [rng.uniform(1, 2) for _ in range(2000)], "short": [rng.uniform(1, 2) for _ in range(1100)]}
    final = Final(2000, {"overall_obj": "median"}, **costs)

    def counting(values):
        sorted_costs.extend(values := list(values))
        return statistics.median(values)

    with patch.object(comparisons, "median", counting):
        winner = final.winner(long=0, short=0)
    assert winner == min(costs, key=lambda name: statistics.median(costs[name][:1100]))
    assert len(sorted_costs) <= 2 * 2000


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
