"""Bad input names its file, line and remedy; input that is merely untidy reads as clean input does."""

import pytest
from support import PARAMS

from ramparils_hpc import InputError
from ramparils_hpc.scenario.problem import from_file, read_problem
from ramparils_hpc.units import seconds

BASE = "algo: python3 wrapper.py\nparamfile: params.txt\ninstance_file: train.txt\ncutoff_time: 5\ntuner_timeout: 1m\n"


@pytest.fixture
def read(project, monkeypatch):
    monkeypatch.chdir(project.folder)

    def read(overrides=(), **files):
        project.write("scenario.yaml", files.pop("scenario", BASE))
        for name, text in files.items():
            project.write(f"{name}.txt", text)
        return read_problem(
            from_file(project.folder.joinpath("scenario.yaml").relative_to(project.folder)).set(overrides)
        )

    return read


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"scenario": BASE + "aproach: basic"}, "scenario.yaml:6: unknown key 'aproach'. Did you mean 'approach'"),
        ({"scenario": BASE.replace("cutoff_", "cutof_")}, "scenario.yaml:4: .*Did you mean 'cutoff_time'"),
        ({"scenario": BASE + "approach: focussed"}, "scenario.yaml:6: .*Did you mean 'focused'"),
        ({"scenario": BASE + "slurm:\n  slots: 2\n  worker: 2"}, "scenario.yaml:8: .*Did you mean 'workers'"),
        ({"scenario": BASE + "slurm:\npartition: a"}, "scenario.yaml:7: .*belongs under slurm"),
        ({"scenario": BASE + "slurm: {time: 10}"}, "scenario.yaml:6: .*too short"),
        ({"scenario": BASE + "slurm: {sbatch: {array: 1}}"}, "scenario.yaml:6: .*sets --array itself"),
        ({"scenario": BASE + 'slurm: {qos: "a\\nrm x"}'}, "scenario.yaml:6: .*line break"),
        ({"scenario": BASE + "cutoff_time: 6"}, "scenario.yaml:6: .*already set at scenario.yaml:4"),
        ({"scenario": BASE + "cores: -1"}, "scenario.yaml:6: cores should be greater"),
        ({"scenario": BASE + "pruning: maybe"}, "scenario.yaml:6: pruning should be true or false"),
        ({"scenario": BASE + "cpu_budget: soon"}, "scenario.yaml:6: .*not a time"),
        ({"scenario": BASE + f"grace: {'9' * 400}:00"}, "scenario.yaml:6: grace should be"),
        ({"scenario": BASE + "lambda_n: nan"}, "scenario.yaml:6: lambda_n should be"),
        ({"scenario": BASE + "\tcores: 1"}, "scenario.yaml:6: not valid YAML"),
        ({"scenario": BASE + "instances: " + "[" * 10**6}, "scenario.yaml:6: .*nesting"),
        ({"scenario": BASE + "instances: &a [*a]"}, "scenario.yaml:6: .*refers to itself"),
        ({"scenario": BASE.replace("tuner_timeout: 1m", "")}, "scenario.yaml:1: there is no budget"),
        ({"scenario": BASE.replace("algo:", "#")}, "scenario.yaml:1: give exactly one of the keys 'algo'"),
        ({"scenario": BASE.replace("train", "none")}, "scenario.yaml:3: cannot read none.txt"),
        ({"scenario": BASE.replace("wrapper", "none")}, "scenario.yaml:1: there is no file .*none.py"),
        ({"scenario": BASE.replace("python3 ", "./")}, "scenario.yaml:1: .*chmod"),
        ({"scenario": BASE + "initial_config:\n  a: 9"}, "scenario.yaml:7: '9' is not a value of a"),
        ({"scenario": BASE + "initial_config:\n  aa: 0"}, "scenario.yaml:7: .*Did you mean 'a'"),
        ({"scenario": BASE.encode("utf-16")}, "scenario.yaml:1: .*Save the file as UTF-8"),
        ({"scenario": ""}, "scenario.yaml:1: expected"),
        ({"train": "# none\n\n"}, "train.txt:1: no instance"),
        ({"train": "a\nb\ncafé\n".encode("latin-1")}, "train.txt:3: .*UTF-8"),
        ({"params": "\nx {1, 2} [3]"}, "params.txt:2: the default '3' of x is not in its domain"),
        ({"params": PARAMS + "stray words"}, "params.txt:4: cannot read"),
        ({"params": PARAMS + "a {1} [1]"}, "params.txt:4: a is already declared at params.txt:1"),
        ({"params": PARAMS + "d {1,} [1]"}, "params.txt:4: d has an empty value"),
        ({"params": PARAMS + "d {it's} [it's]"}, "params.txt:4: .*open quote"),
        ({"params": PARAMS + "a | z in {1}"}, "params.txt:4: no parameter 'z'"),
        ({"params": PARAMS + "a | b in {z}"}, "params.txt:4: 'z' is not a value of b"),
        ({"params": PARAMS + "b | c in {on}"}, "params.txt:.: .*cycle"),
        ({"params": PARAMS + "{a=0, b=x}"}, "params.txt:4: this clause forbids the starting configuration"),
    ],
)
def test_bad_input(read, files, message):
    with pytest.raises(InputError, match=f"^{message}"):
        read(**files)


def test_bad_input_exits_2_before_anything_is_made(project):
    project.scenario(slurm={"workers": 2}, cutof=3)
    assert "scenario.yaml:" in project.call(expect=2).stderr
    assert "nothing.yaml" in project.call("run", "nothing.yaml", expect=2).stderr
    assert not project.out.parent.exists()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").rstrip(),
        lambda text: text.replace(": ", ":\N{NO-BREAK SPACE}").replace(", ", ",\N{NO-BREAK SPACE}"),
        lambda text: "\n# é {x} [y]\n" + text.replace("\n", "  \n\n").replace(", ", " ,\t"),
    ],
)
def test_untidy_files_read_as_clean_ones(read, save):
    files = {"scenario": BASE + "approach: Basic\n", "params": PARAMS + "{a = 1, b = y}\n", "train": "dossier é/1\n2\n"}
    clean, untidy = read(**files), read(**{name: save(text) for name, text in files.items()})
    assert (untidy.scenario, untidy.space.describe()) == (clean.scenario, clean.space.describe())
    assert untidy.train.names == ["dossier é/1", "2"]


def test_values_stay_as_typed(read):
    params = "x {on, off} [on]\ny {1.1, 1.10} [1.1]\nz {8, 010, null} [8]"
    problem = read(scenario=BASE + "initial_config: {x: off, y: 1.10, z: 010}", params=params)
    assert problem.start.values == {"x": "off", "y": "1.10", "z": "010"}


def test_overrides_reach_into_sections_and_are_named_in_errors(read):
    scenario = read(["slurm.workers=3", "slurm.setup=[a, b]", "tuner_timeout=1h"]).scenario
    assert (scenario.slurm.workers, scenario.slurm.setup, scenario.tuner_timeout) == (3, ["a", "b"], 3600)
    with pytest.raises(InputError, match=r"^--set corse=1: .*'cores'"):
        read(["corse=1"])


def test_future_telling_gets_one_line(read):
    (note,) = read(scenario=BASE + "future_telling: true\nfuture_telling_cores: 2").notes
    assert "approach: racing" in note


def test_paths_start_at_the_scenario_when_not_found_from_here(project, monkeypatch):
    monkeypatch.chdir("/")
    assert read_problem(from_file(project.folder / "scenario.yaml")).execdir == project.folder


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-2", 0.01), ("90m", 5400), ("1h 30 min", 5400), ("4H", 14400), ("1-12:00:00", 129600), ("2:30", 150)],
)
def test_times(text, value):
    assert seconds(text) == value
