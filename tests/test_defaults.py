"""The default approach, and the feature file."""

import json
import math

import pytest
import yaml

from ramparils_hpc.errors import InputError
from ramparils_hpc.scenario.problem import from_file, read_problem

CLEAN = "INSTANCE,size,ratio\n" + "".join(f"i{n},{n},0.5\n" for n in range(6))


def read(project, text, **keys):
    project.write("features.csv", text)
    project.scenario(feature_file="features.csv", **keys)
    return read_problem(from_file(project.folder / "scenario.yaml"))


@pytest.mark.parametrize(
    ("keys", "approach"),
    [
        ({}, "racing"),
        ({"initial_fidelity": 2, "pruning": False}, "racing"),
        ({"perturbation_strength": 4}, "focused"),
        ({"bound_multiplier": 2, "approach": "racing"}, "racing"),
    ],
)
def test_racing_is_the_default_unless_a_key_belongs_to_the_ils(project, keys, approach):
    project.scenario(**{"approach": None} | keys)
    assert read_problem(from_file(project.folder / "scenario.yaml")).scenario.approach == approach


def test_a_run_from_before_these_defaults_goes_on_under_its_own(project):
    project.scenario(approach="focused", instance_shuffle=False, max_runs=10)
    project.call()
    manifest = project.out / "scenario.yaml"
    manifest.write_text(manifest.read_text().replace("instance_shuffle: false", "instance_shuffle: null"))
    for runs in (15, 20):
        project.scenario(approach=None, instance_shuffle=None, max_runs=runs)
        project.call()
    frozen = yaml.safe_load(manifest.read_text())["scenario"]
    assert (frozen["approach"], frozen["instance_shuffle"], frozen["max_runs"]) == ("focused", False, 20)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,\r\n",
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", " , ").replace("\ni", "\n/elsewhere/i"),
        CLEAN.partition("\n")[2] + "i0,0,0.5\nother,1,2\n",
    ],
)
def test_a_feature_file_reads_the_same_however_it_was_saved(project, text):
    problem = read(project, text)
    assert problem.features == {f"i{n}": [n, 0.5] for n in range(6)}
    assert not problem.notes


def test_features_may_be_missing(project):
    problem = read(project, "name,a,b,c\ni0,,NA,-512\ni1,1,inf,3\n")
    assert all(map(math.isnan, [*problem.features["i0"], problem.features["i1"][1]]))
    assert "4 of the training instances have no row, such as i2" in problem.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "i9,big,1\n", "features.csv:8.*'big' is no number"),
        (CLEAN + 'i9,"1,200",1\n', "features.csv:8.*decimal mark"),
        (CLEAN + "i9,1\n", "features.csv:8.*2 numbers"),
        (CLEAN + "i0,1,1\n", "features.csv:8.*other values"),
        ("name,a\nother,1\n", "no row is for a training instance"),
        ("", "no row is for a training instance"),
    ],
)
def test_a_bad_feature_file_is_refused_with_its_place(project, text, message):
    with pytest.raises(InputError, match=message):
        read(project, text)


def test_a_classic_scenario_reads_its_features_and_survives_their_absence(project):
    lines = ["algo = true", "paramfile = params.txt", "instance_file = train.txt", "cutoff_time = 5", "max_runs = 9"]
    project.write("classic.txt", "\n".join([*lines, "feature_file = features.csv"]))
    assert "without features" in read_problem(from_file(project.folder / "classic.txt")).notes[0]
    project.write("features.csv", CLEAN)
    assert len(read_problem(from_file(project.folder / "classic.txt")).features) == 6


def test_features_are_frozen_with_the_run_and_can_be_replaced(project):
    read(project, CLEAN, max_runs=10, approach=None)
    project.call()
    (project.folder / "features.csv").unlink()
    project.call("resume", project.out, "--set", "max_runs=15")
    assert json.loads((project.out / "inputs/features.json").read_text())["i1"] == [1, 0.5]
    project.write("new.csv", CLEAN.replace("0.5", "7"))
    project.call("resume", project.out, "--set", "feature_file=new.csv")
    assert json.loads((project.out / "inputs/features.json").read_text())["i1"] == [1, 7]
