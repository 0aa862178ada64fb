"""The held-out test, repeats, ablation, DataFrames and the report."""

import json
import math
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from landscape import CUTOFF, generate
from simulation import Killed
from support import ROOT, WIDE
from virtual import GRID, Tuned, comparison, rough, scenario

from ramparils_hpc import load
from ramparils_hpc.analysis.intervals import bootstrap
from ramparils_hpc.history.objective import Objective
from ramparils_hpc.records import Run
from ramparils_hpc.search.ablation import Walk
from ramparils_hpc.space.parse import parse_space

HELD_OUT = "".join(f"t{n}\n" for n in range(6))


def test_a_run_ends_with_a_test_that_is_outside_the_budget_and_never_repeated(project):
    project.write("test.txt", HELD_OUT + "i0\n")
    project.scenario(test_instance_file="test.txt", max_runs=60, cores=1)
    shown = project.call().stderr
    assert "A typical gain: speed-up 5.00x" in shown  # seven instances cannot rule out timeouts
    assert "overlaps the training set in 1 instance" in shown
    assert project.runs.groupby(project.runs.purpose == "test").size().tolist() == [60, 12]
    rows = project.recorded()
    verdict = json.loads(project.call("test", project.out, "--json").stdout)
    assert (verdict["wins"], verdict["losses"], verdict["solved"]) == (7, 0, [7, 7])
    assert "SAT, 0.01" in subprocess.check_output(verdict["command"], shell=True, cwd=project.folder, text=True)
    assert project.recorded() == rows

    assert "--instances: cannot read" in project.call("test", project.out, "--instances", "other.txt", expect=2).stderr
    project.write("other.txt", "o1\n")
    assert "No clear gain" in project.call("test", project.out, "--instances", "other.txt").stdout
    assert project.status()["state"] == "finished"
    assert "on 1 instance." in project.call().stderr  # the unchanged scenario does not take the test set back
    project.assert_no_repeats()
    script = subprocess.check_output([sys.executable, ROOT / "examples/analysis.py", project.out], text=True)
    assert "winner     0.01" in script


def test_a_crash_in_the_test_is_named(project):
    project.write("test.txt", HELD_OUT)
    project.shell_wrapper("[ $1 = t3 ] || say OK, 0.$((5 - $4)), 0", "a {0, 1} [0]", test_instance_file="test.txt")
    assert "weighs on the scores, on: t3" in project.call().stderr


def test_a_disagreement_on_held_out_instances_is_called_out(project):
    body = "[ $1$4 = t01 ] && say UNSAT, 0.1, 0; say SAT, 0.$((5 - $4)), 0"
    project.write("test.txt", HELD_OUT)
    project.shell_wrapper(body, "a {0, 1} [0]", test_instance_file="test.txt")
    assert "Do not trust this result" in project.call().stderr


@pytest.mark.parametrize("median", [False, True])
def test_the_interval_covers_the_true_speed_up(median):
    land, rng = generate("prover", 0), np.random.default_rng(0)
    tuned = {name: values[0] for name, values in land.domains.items()}
    costs = np.minimum([land.runtimes(config, range(20_000)) for config in (land.default, tuned)], CUTOFF)
    truth = np.divide(*(np.median if median else np.mean)(costs, axis=1))
    ends = [bootstrap(*costs[:, rng.integers(20_000, size=40)], ratio=True, median=median) for _ in range(400)]
    assert 0.92 <= np.mean([low <= truth <= high for low, high in ends]) <= 0.995


def test_ablation_ranks_what_matters_first_through_conditions_and_clauses():
    space = parse_space(GRID + "t | p in {1}\n{q=1, r=0}", "-")
    factors, (history, table) = {"p": 0.9, "q": 0.2, "r": 1.0, "s": 1.0, "t": 0.5, "u": 0.99}, comparison(1, 9)
    walk = Walk(space, space.default, space.config(dict.fromkeys(factors, "1")), table).run()
    with pytest.raises(StopIteration) as end:
        while True:
            for key, config, _, purpose, _ in list(next(walk).runs):
                assert not space.forbids(config)
                runtime = math.prod(factors[name] for name, value in config.active.items() if value == "1")
                history.add(Run(*key, "ok", "solved", runtime, False, 0, "", 0, 0, purpose))
    found = end.value.value
    assert [name for change in sorted(found.path, key=lambda c: -c.share)[:3] for name in change.values] == [
        "q",
        "t",
        "p",
    ]
    assert set(found.enough) == {"p", "q", "r", "t"}


def test_ablate_finds_dead_parameters_and_repeats_no_run(project):
    body = "say OK, 0.$((9 - 6 * $4 - $6)), 0, 00$4$6"
    project.shell_wrapper(
        body, "big {0, 1} [0]\nsmall {0, 1} [0]\nzero {0, 1} [0]", instances=list("abc"), pruning=False
    )
    project.call()
    lines = project.call("ablate", project.out).stdout.splitlines()
    assert "big: 0 -> 1" in lines[1]
    assert "small: 0 -> 1" in lines[2]
    assert lines[3].split()[:2] == ["Total", "4.50x"]
    assert lines[-1] == "Dead, going by runhash: zero"
    project.assert_no_repeats()
    assert "small: 0 -&gt; 1" in (project.folder / project.call("report", project.out).stdout.strip()).read_text()


@pytest.mark.parametrize("approach", ["focused", "racing"])
def test_repeats_search_apart_share_results_and_resume(approach, tmp_path):
    def kill(driver):
        if driver.ledger.elapsed > 60:
            raise Killed

    keys = {"folder": tmp_path, "slots": 6, "repeats": 3, "approach": approach, "tuner_timeout": 150}
    Tuned(GRID, rough(), 6, watch=kill, **keys)
    tuned = Tuned(GRID, rough(), 6, **keys)
    courses = tuned.trajectory.groupby("repeat").config_id.agg(tuple)
    assert len(set(courses)) == 3
    assert all(own.step.is_monotonic_increasing for _, own in tuned.states.groupby("repeat"))
    assert not tuned.runs.query("outcome != 'capped'").duplicated(["config_id", "instance"]).any()
    table = tuned.search.results
    assert tuned.trajectory.score.iloc[-1] <= min(table.score(course[-1], 6) for course in courses) + 1e-9


def test_frames_derive_costs_and_leave_capped_runs_out(project):
    project.write("params.txt", WIDE.replace("on, off, 010", "None, NA, off"))
    project.scenario(max_runs=150, cores=4, overall_obj="par10", cutoff_time=0.055, iterative_deepening=True, repeats=2)
    assert "the 2 searches ended at" in project.call().stderr
    frames = load(project.out)
    derived = [
        Objective.of(scenario(overall_obj="par10")).cost(Run(*row[:-1]), 0.055)
        for row in frames.runs.itertuples(index=False)
    ]
    assert frames.runs.cost.tolist() == pytest.approx([math.nan if c is None else c for c in derived], nan_ok=True)
    assert frames.cost_matrix().count().sum() == frames.runs.cost.count()
    first, last = frames.trajectory.config_id.iloc[[0, -1]]
    assert frames.matched(first, last).equals(frames.cost_matrix().loc[[first, last]].T.dropna())
    with pytest.raises(ValueError, match="no config_id"):
        frames.matched("default", last)
    assert set(frames.configs.c.dropna()) <= {"None", "NA", "off"}
    both = load(project.out, project.folder / "runs/../runs/scenario")
    assert both.runs.groupby("directory").size().tolist() == [len(frames.runs)] * 2


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("answer", "keys", "status", "verdict"),
    [
        ("TIMEOUT, 5, 0", {}, 1, "No run was solved"),
        ("OK, 0.$((5 - $4)), 0", {}, 0, "Not tested"),
        ("OK, 0, 0", {"test_instance_file": "test.txt"}, 0, "nothing better"),
        ("OK, 0.1, -$((5 + $4))", {"test_instance_file": "test.txt", "run_obj": "quality"}, 0, "improvement 16.7% "),
    ],
)
def test_odd_runs_give_a_sensible_report(project, answer, keys, status, verdict):
    project.write("test.txt", HELD_OUT)
    project.shell_wrapper(f"say {answer}", "a {0, 1} [0]", **keys)
    project.call(expect=status)
    assert not project.call("report", project.out).stderr.replace(
        "Matplotlib is building the font cache; this may take a moment.\n", ""
    )
    assert verdict in Page(project.out / "report.html").text


def test_runs_compare_side_by_side_and_users_text_stays_text(project):
    names = ["$x_<script>&%", "second"]
    project.write("test.txt", HELD_OUT)
    body = "[ $1 = ok ] || [ ${1:0:1} = t ] || say '<blink>', 1, 0; say OK, 0.$((5 - $4)), 0"
    project.shell_wrapper(body, "a {0, 1} [0] # <iframe>", instances=["ok", "<marquee>"], test_instance_file="test.txt")
    for name in names:
        project.call("run", "scenario.yaml", "--out", name)
    page = Page(project.folder / project.call("report", *names).stdout.strip())
    assert not page.tags & {"script", "blink", "iframe", "marquee"}
    assert all(text in page.text for text in (*names, "<blink>", "<marquee>", "Gated rounds"))
    assert len(page.sources) == len(list((project.folder / names[0]).glob("report/*.pdf"))) == 7
    assert all(source.startswith("data:") for source in page.sources)
    assert (
        r"\$x\_\textless{}script\textgreater{}\&\% & focused"
        in (project.folder / names[0] / "report/table.tex").read_text()
    )
