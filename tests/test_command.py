"""Solvers without a wrapper, `check` and `init`."""

import json
import sys

import pytest
from support import need

SOLVER = """
import signal, sys, time
mode = sys.argv[1]
open("argv", "w").write(repr(sys.argv[1:]))
if mode == "anytime":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("best 3")))
    print("best 9", flush=True)
if mode == "gives-up":
    print("s UNKNOWN")
while mode in ("spins", "anytime"):
    pass
time.sleep(0.5 * (mode == "sleeps"))
sys.exit({"sat": 10, "unsat": 20, "fails": 3}.get(mode, 0))
"""


def solver(project, instances, params="a {0} [0]", **keys):
    project.write("solver.py", SOLVER)
    project.write("params.txt", params)
    command = f"{sys.executable} -S solver.py {{instance}} {{params}}"
    base = {"algo": None, "command": command, "instance_file": None, "instances": instances, "cutoff_time": 0.4}
    project.scenario(**base | keys)


def test_exit_codes_and_cpu_time_decide(project):
    keys = {"approach": "basic", "clock": "cpu", "solved_exit_codes": [0, 10, 20]}
    solver(project, ["sat", "unsat", "sleeps", "fails", "spins", "gives-up"], **keys)
    project.call()
    runs = project.runs.set_index("instance")
    assert runs.status.to_dict() == {
        "sat": "SAT", "unsat": "UNSAT", "sleeps": "OK", "fails": "CRASHED", "spins": "TIMEOUT", "gives-up": "unknown"
    }  # fmt: skip
    assert runs.runtime["sleeps"] < 0.4 <= runs.cpu_time["spins"] < 2
    assert "solved_exit_codes" in project.log


def test_an_anytime_solver_is_asked_for_its_best(project):
    solver(project, ["anytime"], run_obj="quality", quality_pattern=r"^best (\d+)")
    project.call()
    assert project.runs[["outcome", "quality", "cost"]].values.tolist() == [["stopped", 3, 0]]


def test_formats_and_placeholders(project):
    formats = {"b": "-b {value}", "c": {"on": "--with-{name}", "off": ""}, "d": {"on": "--d", "off": ""}}
    params = "a {'x y'} ['x y']\nb {1 2} [1 2]\nc {on, off} [on]\nd {on, off} [off]"
    command = f"{sys.executable} solver.py {{instance}} --limit={{cutoff}} {{params}} {{seed}}"
    keys = {"solved_exit_codes": [0], "deterministic": True}
    solver(project, ["$(x) {seed}"], params, command=command, param_formats=formats, **keys)
    project.call("check", "scenario.yaml")
    expected = ["$(x) {seed}", "--limit=0.4", "--a=x y", "-b", "1", "2", "--with-c", "1"]
    assert (project.folder / "argv").read_text() == repr(expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": "true {instance}"}, "Add {params}"),
        ({"command": "true {params} < {instance}"}, "not run by a shell"),
        ({"command": "true {params} {instnace}"}, "Did you mean 'instance'"),
        ({"command": "no-such-solver {params}"}, "not on the PATH"),
        ({"run_obj": "quality"}, "Add quality_pattern"),
        ({"quality_pattern": "("}, "no regular expression"),
        ({"param_formats": {"b": "-b"}}, "no parameter 'b'"),
    ],
)
def test_mistakes(project, keys, message):
    solver(project, ["sat"], **keys)
    assert message in project.call("check", "scenario.yaml", expect=2).stderr


def test_init_writes_what_checks_and_runs(project):
    project.call("init", "new")
    (project.folder / "params.txt").unlink()
    text = project.call("check", "new/scenario.yaml", "--values", "--set", "approach=focused").stdout
    assert all(part in text for part in ("Grid of decay: 0.5,", "-restarts luby", "status OK", "budget buys about"))
    facts = json.loads(project.call("check", "new/scenario.yaml", "--json", "--no-run").stdout)
    names = ("parameters", "conditional_parameters", "forbidden_clauses", "active_at_default", "instances")
    assert [facts[name] for name in names] == [3, 1, 1, 3, 3]
    assert "decay" in project.call("run", "new/scenario.yaml", "--set", "max_runs=20").stdout


def test_check_names_a_value_that_crashes_even_behind_a_condition(project):
    params = "a {0, 1} [0]\nb {ok, bad} [ok] | a in {1}"
    project.shell_wrapper(
        '[ "$6" = bad ] && { echo cannot >&2; exit 1; }; say OK, 1, 1', params, run_obj="quality", overall_obj="mean"
    )
    assert "Capping cannot fire" in project.call("check", "scenario.yaml").stdout
    error = project.call("check", "scenario.yaml", "--values", expect=1).stderr
    assert all(part in error for part in ("b=bad", "-a 1 -b bad", "cannot"))
    assert not project.out.exists()


def test_check_says_when_a_crashed_trials_instance_is_no_file(project):
    project.shell_wrapper("exit 1")
    assert "There is no file 'i0'" in project.call("check", "scenario.yaml", expect=1).stderr
    project.write("i0", "")
    assert "There is no file" not in project.call("check", "scenario.yaml", expect=1).stderr


def test_check_on_a_compute_node(project, slurm):
    need("sbatch", package="slurm-wlm")
    project.scenario(slurm={"workers": 8, "slots": 8})
    facts = json.loads(project.call("check", "scenario.yaml", "--slurm", "--json").stdout)
    assert facts["slurm_trial"]["host"].startswith("node")
    assert facts["slurm_trial"]["outcome"] == "solved"
