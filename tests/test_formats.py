"""The files of ParamILS, SMAC and AClib."""

import json
import math
import re
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from test_input import BASE, read  # noqa: F401
from virtual import Tuned

from ramparils_hpc import InputError
from ramparils_hpc.records import InstanceSeed
from ramparils_hpc.scenario.classic import parse_classic
from ramparils_hpc.scenario.source import parse_yaml
from ramparils_hpc.scenario.validate import validate
from ramparils_hpc.space.parse import parse_space
from ramparils_hpc.target.answer import Answer
from ramparils_hpc.target.target import Target

# ruff: noqa: F811
MIXED = """
mode categorical {fast, very-safe, 2nd} [fast]
level ordinal {low, mid, high} [mid]
n-1 integer [1, 1000] [50]log
r [0,1][0.25]
k [-2, 2] [0] i
Conditionals:
k | level > low && r < 0.5 || mode == 2nd
"""


def test_grids_hold_the_default_and_both_ends():
    grids = {name: p.values for name, p in parse_space(MIXED + "e [1e-8, 1e0] [1E-04]l", "-", 5).parameters.items()}
    assert grids["n-1"] == ("1", "6", "50", "178", "1000")
    assert grids["r"] == ("0", "0.25", "0.5", "0.75", "1")
    assert grids["k"] == ("-2", "-1", "0", "1", "2")
    assert grids["e"] == ("1e-08", "1e-06", "0.0001", "0.01", "1")


@given(
    st.floats(-1e12, 1e12),
    st.floats(1e-9, 1e12),
    st.floats(0, 1),
    st.sampled_from(["", "i", "l", "il"]),
    st.integers(2, 30),
)
@settings(max_examples=300)
def test_every_grid_value_is_in_range_and_has_one_spelling(low, width, at, flags, points):
    low = abs(low) + 1e-9 if "l" in flags else low
    low, default, high = (math.ceil(x) if "i" in flags else x for x in (low, low + at * width, low + width))
    parameter = parse_space(f"x [{low!r}, {high!r}] [{default!r}]{flags}", "-", points).parameters["x"]
    assert {low, default, high} <= set(map(float, parameter.values))
    assert [parameter.spelling(f"{float(value):.17e}") for value in parameter.values] == list(parameter.values)


@pytest.mark.parametrize(
    ("clause", "truth"),
    [
        ("mode == very-safe && level >= mid", lambda mode, level, n, r, k: mode == "very-safe" and level != "low"),
        ("n-1 - 1 > 2^3^0.5 * -(-r) + 100", lambda mode, level, n, r, k: n - 1 > 2**3**0.5 * r + 100),
        ("k != 1", lambda mode, level, n, r, k: k is not None and k != 1),
        ("abs(k) % 2 || (mode != fast)", lambda mode, level, n, r, k: k in (-1, 1) or mode != "fast"),
        ("1 / r > 3 && log10(n-1) < 2", lambda mode, level, n, r, k: 0 < r < 1 / 3 and n < 100),
        ("r = 0.250, k=1.0", lambda mode, level, n, r, k: r == 0.25 and k == 1),
    ],
)
def test_conditions_and_clauses_agree_with_brute_force(clause, truth):
    space = parse_space(f"{MIXED}{{{clause}}}", "-")
    for config in space:
        mode, level, n, r, k = (config.values[name] for name in ("mode", "level", "n-1", "r", "k"))
        active = (level != "low" and float(r) < 0.5) or mode == "2nd"
        assert ("k" in config.active) == active
        assert bool(space.forbids(config)) == truth(mode, level, int(n), float(r), int(k) if active else None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('ants "--ants " i,log (5, 100)', "irace"),
        ("x [0, 1] [0.5]l", "log scale"),
        ("x integer [0, 1.5] [1]", "not a whole number"),
        ("x real [0, 1] [2]", "not in its domain"),
        ("x real [0, inf] [2]", "not a finite number"),
        ("r | mode > fast", "no order"),
        ("{mode == slow}", "not a value of mode"),
        ("{mode + 1}", "not a number"),
        ("{__import__(r)}", "no function"),
        ("{" + "-" * 5000 + "r}", "nested"),
        ("{" + "(" * 10**6 + "}", "characters"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_lines(line, message):
    with pytest.raises(InputError, match=f"^file:9: .*{message}"):
        parse_space(MIXED + line, "file")


def mutations(text):
    pieces = re.findall(r"\w+|.", text, re.DOTALL)
    extra = st.sampled_from(
        [*pieces, "", "nan", "1e999", "-0", "9" * 400, "\\", "'", '"', "é", "&a", "*a", "?", "!!x", "\x07"]
    )
    edits = st.dictionaries(st.integers(0, len(pieces) - 1), extra, min_size=1, max_size=3)
    return edits.map(lambda changes: "".join(changes.get(at, piece) for at, piece in enumerate(pieces)))


@given(mutations(MIXED + "{mode=fast, k=1}\n{sqrt(r) / k > 1 || level < high}"))
@settings(max_examples=1000)
def test_a_damaged_parameter_file_gives_a_space_or_a_clear_error(text):
    try:
        space = parse_space(text, "file")
    except InputError as error:
        assert re.match(r"file:\d+: ", str(error))
    else:
        space.forbids(space.default)
        assert space.default.values.keys() == space.parameters.keys()


@given(mutations(BASE + "slurm: {time: 1-0:00, sbatch: {a-b: c}, setup: [x]}\ninitial_config: {a: 1}\n"), st.booleans())
@settings(max_examples=1000)
def test_a_damaged_scenario_gives_a_scenario_or_a_clear_error(tmp_path_factory, text, classic):
    path = tmp_path_factory.getbasetemp() / "file"
    with suppress(InputError):
        source = parse_classic(re.sub(r"(?m)^(\w+):", r"\1 =", text), path) if classic else parse_yaml(text, "file")
        assert validate(source).cutoff_time > 0


@pytest.mark.parametrize("approach", ["focused", "racing"])
def test_a_chain_of_300_conditions_tunes(approach):
    lines = [f"p{n} {{on, off}} [on]" for n in range(301)] + [f"p{n + 1} | p{n} == on" for n in range(300)]
    tuned = Tuned("\n".join(reversed(lines)), lambda active, i: 1 + len(active) / 10, approach=approach, max_runs=200)
    assert len(tuned.best) < 100


CLASSIC = """\
# from SMAC
algo-exec = python3 wrapper.py
execDir = .
pcs-file = params.txt
runObj = RUNTIME
overall_obj = MEAN10
cutoffTime = 5
cutoff_length = max
tunerTimeout = 90
wallclock_limit = 30
instance_file = train.txt
num-validation-runs = 3
"""


def test_a_classic_scenario(read):
    problem = read(scenario="\ufeff" + CLASSIC.replace("\n", " \r\n"), train="a.cnf  SAT  hard\nb.cnf\n")
    keys = problem.scenario
    assert (keys.cpu_budget, keys.tuner_timeout, keys.overall_obj, keys.protocol) == (90, 30, "par10", "paramils")
    assert not keys.deterministic
    assert (problem.train.names, problem.train.info) == (["a.cnf", "b.cnf"], {"a.cnf": "SAT hard"})
    for line, message in (("cutoff-time = 6", "already set"), ("cutof = 1", "unknown key"), ("words", "cannot read")):
        with pytest.raises(InputError, match=f"^scenario.yaml:13: .*{message}"):
            read(scenario=CLASSIC + line)


@pytest.mark.parametrize("text", ["7 a\n9 a\n8 b x\n", '"7","a"\n"9","a"\n"8","b","x"\n'])
def test_instance_files_with_seeds(read, text):
    listed = read(scenario=CLASSIC, train=text).train
    assert listed == (["a", "b"], {"b": "x"}, [InstanceSeed("a", 7), InstanceSeed("a", 9), InstanceSeed("b", 8)])
    assert read(scenario=CLASSIC + "deterministic = 1", train=text).train.seeded == []


def test_a_missing_file_among_files_is_pointed_out(read):
    assert read(train="params.txt\nnone.cnf\n").notes[0].startswith("train.txt:2: there is no file none.cnf")


def test_a_classic_line_that_lacks_a_field_is_no_answer():
    assert Target("x", ".", True, [], None, None).find_answer(b"Result for ParamILS: SAT, 1.5, 7, 42") is None


def test_folders_and_globs(read, project):
    (project.folder / "set/deep").mkdir(parents=True)
    for name in ("b.cnf", "a.cnf", "deep/c.cnf", ".hidden", "notes.md"):
        project.write(f"set/{name}", "")
    assert read(["instance_file=set", "instance_suffix=.cnf"]).train.names == [
        "set/a.cnf",
        "set/b.cnf",
        "set/deep/c.cnf",
    ]
    assert read(["instance_file=set/*.cnf"]).train.names == ["set/a.cnf", "set/b.cnf"]
    assert read(["instance_file=", "instances=[set/*.md, plain]"]).train.names == ["set/notes.md", "plain"]


@pytest.mark.parametrize(
    "line",
    [
        "Result for ParamILS: SAT, 1.5, 99, 7, 42",
        "Final Result of this wrapper: SAT, 1.5, -1, 7, 42, a, b",
        "Result of algorithm run: SAT,1.5,0,7,42",
        "Result for GPS: SAT, 1.5, 7, misc",
        'Result of this algorithm run: {"status": "SAT", "cost": 7, "runtime": 1.5, "misc": "a, b"}',
    ],
)
def test_result_lines(line):
    answer = Target("x", ".", False, [], None, None).find_answer(f"noise\n{line}\r\n".encode())
    assert answer == Answer("SAT", 1.5, 7, "")


@pytest.mark.parametrize(
    ("protocol", "call"),
    [("paramils", "a.cnf big 5 2147483647 7 -a 0"), ("aclib", "--instance a.cnf --cutoff 5 --seed 7 --config -a 0")],
)
def test_classic_calls_reach_the_wrapper_and_resume(project, protocol, call):
    project.shell_wrapper(
        '[ $1 = --version ] && echo v1.2 && exit; echo "$*" > call; echo Result for SMAC: SAT, 1, 0, 0, 7'
    )
    project.write("train.txt", "7 a.cnf big\n")
    project.write("scenario.txt", CLASSIC.replace("python3 wrapper.py", "bash wrapper.sh") + f"protocol = {protocol}")
    assert project.call("run", "scenario.txt").stdout == project.call("resume", project.out).stdout
    assert (project.folder / "call").read_text().strip() == call
    assert yaml.safe_load((project.out / "scenario.yaml").read_text())["wrapper_version"] == "v1.2"


def test_a_printed_range_value_is_accepted_back(project):
    project.shell_wrapper("say OK, 0.01, $4", "x real [1e-9, 1] [0.50] log", run_obj="quality")
    best = project.call().stdout
    project.write("best.yaml", best)
    facts = json.loads(
        project.call("check", "scenario.yaml", "--json", "--set", "initial_config_file=best.yaml").stdout
    )
    assert best == "x: '1e-09'\n"
    assert facts["trial"]["command"].endswith("-x 1e-09")
