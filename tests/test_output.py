"""What a solver's output, exit status and threads mean."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import need

from ramparils_hpc.target.command import Command
from ramparils_hpc.target.output import Lines
from ramparils_hpc.target.target import Target
from ramparils_hpc.worker.stopwatch import Stopwatch


def script(project, body, instances=("i0",), params="a {0} [0]", command="sh solver.sh {instance} {params}", **keys):
    project.write("solver.sh", body)
    project.write("params.txt", params)
    base = {"algo": None, "command": command, "instance_file": None, "instances": list(instances), "approach": "basic"}
    project.scenario(**base | keys)


def endings(project, cases, **keys):
    """Runs each piece of shell text as an instance of its own. Returns their outcomes."""
    body = "".join(f"{n}) {text};;\n" for n, text in enumerate(cases))
    script(project, f"case $1 in\n{body}esac", map(str, range(len(cases))), cores=1, **keys)
    project.call()
    outcomes = project.runs.set_index("instance").outcome
    return {text: outcomes[str(n)] for n, text in enumerate(cases)}


def test_standard_answers_decide_and_exit_0_alone_does_not(project):
    expected = {
        "exit 10": "solved",
        "exit 20": "solved",
        "exit 30": "solved",
        "echo s SATISFIABLE": "solved",
        "echo s OPTIMUM FOUND; seq 50000": "solved",
        "echo '% SZS status Theorem for x'": "solved",
        "echo '# SZS status CounterSatisfiable'; exit 1": "solved",
        "echo unsat; echo '(error no model)'; exit 1": "solved",
        r"printf '\033[32ms UNSATISFIABLE\033[0m\r\n'": "solved",
        "echo s UNKNOWN": "unsolved",
        "seq 50000; echo unknown": "unsolved",
        "echo '# SZS status ResourceOut'; exit 8": "unsolved",
        "echo 'Usage: solver FILE'": "crashed",
        "echo 'c not SATISFIABLE yet'": "crashed",
        "echo s SATISFIABLE; kill -SEGV $$": "crashed",
        "echo s SATISFIABLE; exit 134": "crashed",
    }
    assert endings(project, expected) == expected


def test_answer_pattern_overrules_the_exit_code(project):
    expected = {
        "echo Result: Optimal; exit 3": "solved",
        "echo Result: Stopped; exit 10": "unsolved",
        "echo Result: UNKNOWN": "unsolved",
        "echo s SATISFIABLE; exit 10": "crashed",
    }
    assert endings(project, expected, answer_pattern=r"Result: (\w+)") == expected


def test_with_exit_0_declared_a_solver_that_reaches_its_own_limit_has_not_solved(project):
    expected = {"true": "solved", "sleep $3": "unsolved", "exit 10": "crashed"}
    keys = {"solved_exit_codes": 0, "command": "sh solver.sh {instance} {params} {cutoff}", "cutoff_time": 1.5}
    assert endings(project, expected, clock="cpu", **keys) == expected


def test_with_no_way_to_tell_the_first_run_stops_and_shows_both_remedies(project):
    script(project, "echo Status: Optimal", params="a {0, 1, 2} [0]", cores=1)
    error = project.call(expect=1).stderr
    assert all(part in error for part in ("Status: Optimal", "solved_exit_codes: [0]", "answer_pattern"))
    assert len(project.runs.query("outcome != 'capped'")) <= 3
    project.call("run", "scenario.yaml", "--set", r"answer_pattern=Status: (\w+)")
    assert "crashed" not in set(project.runs.outcome)


def test_the_real_clasp_ends_with_30_when_its_model_is_the_only_one(project):
    need("clasp", package="clasp")
    project.write("unique.cnf", "p cnf 2 2\n1 0\n2 0\n")
    script(project, "", ["unique.cnf"], "heuristic {Vsids} [Vsids]", "clasp {params} {instance}")
    project.call()
    assert project.runs[["status", "outcome"]].values.tolist() == [["OPTIMUM", "solved"]]


def test_a_seed_in_the_command_varies(project):
    script(project, "echo $1 >> seeds; exit 10", command="sh solver.sh {seed} {params}", approach="focused", max_runs=9)
    project.call()
    assert len(set((project.folder / "seeds").read_text().split())) >= 9


WORK = r"""
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
static void *work(void *x) {
    struct timespec t;
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t); while (t.tv_sec + t.tv_nsec / 1e9 < 0.3);
    return x;
}
int main(int argc, char **argv) {
    pthread_t other;
    int ends[2];
    char byte = 0;
    if (!strcmp(argv[1], "waits")) usleep(600000);
    if (!strcmp(argv[1], "threads")) pthread_create(&other, 0, work, 0);
    if (!strcmp(argv[1], "unwaited") && !pipe(ends)) {
        int child = fork();
        if (!child) work(0), write(ends[1], &byte, 1), pause();
        read(ends[0], &byte, 1), kill(child, SIGKILL);
    }
    work(0);
    if (!strcmp(argv[1], "threads")) pthread_join(other, 0);
    return 10;
}
"""


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {"plain": (0.3, 0.4), "waits": (0.75, 1.3), "threads": (0.6, 0.75), "unwaited": (0.6, 0.75)}),
        ({"cpus_per_run": 2}, {"plain": (0.28, 0.4), "threads": (0.3, 0.52), "unwaited": (0.55, 0.75)}),
        ({"clock": "cpu", "cpus_per_run": 2}, {"waits": (0.3, 0.4), "threads": (0.6, 0.75), "unwaited": (0.6, 0.75)}),
        ({"clock": "wall"}, {"plain": (0.75, 60), "waits": (1.35, 60)}),
    ],
    ids=["auto", "two-cpus", "cpu", "wall"],
)
def test_a_run_is_timed_by_its_clock_on_a_crowded_cpu(project, keys, expected):
    """The solver shares one CPU with two busy loops, so its wall time is at least three times what it needs."""
    need("cc", package="gcc")
    subprocess.run(["cc", "-w", "-pthread", "-xc", "-o", project.folder / "work", "-"], input=WORK.encode(), check=True)
    pinned = f"taskset -c {min(os.sched_getaffinity(0))}"
    script(project, "", expected, command=f"{pinned} ./work {{instance}} {{params}}", cores=1, cutoff_time=60, **keys)
    # Linux may share a CPU out by session, and the solver has one of its own.
    loops = f"for n in 1 2; do setsid {pinned} sh -c 'while :; do :; done' & done"
    crowded = f'{loops}; "$0" -m ramparils_hpc run scenario.yaml; status=$?; kill $(jobs -p); exit $status'
    subprocess.run(["bash", "-c", crowded, sys.executable], cwd=project.folder, env=project.env(), check=True)
    runtimes = project.runs.set_index("instance").runtime
    assert {name: runtimes[name] for name, (low, high) in expected.items() if not low <= runtimes[name] <= high} == {}


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(20, 60), st.floats(1, 9)), min_size=1), st.integers(1, 4))
def test_the_stopwatch_gives_the_idle_machines_time_under_any_load(phases, cpus):
    """In each phase so many threads are ready for so many steps, and others' load slows them by so much."""
    watch, wall, cpu, idle, step = Stopwatch("auto", cpus), 0.0, 0.0, 0.0, 0.01
    for ready, steps, slowdown in phases:
        for _ in range(steps):
            wall, cpu, idle = wall + step * (slowdown if ready else 1), cpu + step * min(ready, cpus), idle + step
            watch.look(wall, cpu, ready)
    assert watch.seconds == pytest.approx(idle, abs=5 * step * len(phases))


def trial(project, body, expect=0):
    project.shell_wrapper(body)
    return json.loads(project.call("check", "scenario.yaml", "--json", expect=expect).stdout)["trial"]


@pytest.mark.parametrize("before", [r"50%%\r100%%\r", "solving....", r"\033[0m", "%70000s"])
def test_a_result_line_may_follow_other_text(project, before):
    assert trial(project, f"printf '{before}'; say OK, 0.5, 0")["runtime"] == 0.5


@pytest.mark.parametrize(
    "line",
    [
        "#%# RamParIls #%# sat, 12.5, 300",
        "Result for ParamILS: SAT, 12.5, 0, 300, 1",
        "Result for GPS: SUCCESS, 12.5, 300",
        'Result of this algorithm run: {"status": "SUCCESS", "runtime": 12.5, "cost": 300}',
    ],
)
def test_a_cut_result_line_never_gives_another_runtime(line):
    target = Target("solver", ".", False, [], None, None)
    answers = [target.find_answer(line[:end].encode(), cut=True) for end in range(len(line) + 1)]
    assert {answer.runtime for answer in answers if answer} == {12.5}
    assert not any(answers[: line.index("300") + 1])


@pytest.mark.parametrize(
    "body",
    [
        "printf '%s' '#%# RamParIls #%# sat, 1'",
        "printf '%s' '#%# RamParIls #%# sat, 1, 2'; exit 1",
        "say OK, 0.001, 0; exit 139",
        "say OK, 0.001, 0; echo Segmentation fault >&2; exit 1",
    ],
)
def test_a_cut_result_or_one_before_a_crash_is_no_success(project, body):
    assert trial(project, body, expect=1)["outcome"] == "crashed"


def test_a_wrapper_may_pass_on_its_solvers_exit_status(project):
    assert trial(project, "say sat, 1, 0; exit 10")["outcome"] == "solved"


def test_a_runtime_of_0_does_not_hide_a_slow_run(project):
    body = "[ $4 = slow ] && { sleep 2; say OK, 0, 0; }; say OK, 0.1, 0"
    project.shell_wrapper(body, "a {slow, quick} [slow]", instances=list("abc"), approach="basic", pruning=False)
    assert project.call().stdout == "a: 'quick'\n"


@given(st.lists(st.integers(0, 10**6), min_size=1), st.sampled_from(["\n", "\r", "\r\n"]), st.randoms())
def test_the_last_quality_counts_however_the_output_arrives(costs, end, rng):
    command, lines, found = Command("", "", {}, None, r"^o (\d+)$", None), Lines(), {}
    output = "".join(f"\x1b[1mo {cost}\x1b[0m{end}{'c noise' * rng.randrange(600)}{end}" for cost in costs).encode()
    cuts = sorted(rng.randrange(len(output)) for _ in range(9))
    for start, stop in zip([0, *cuts], [*cuts, len(output)], strict=True):
        command.scan(lines.feed(output[start:stop]), found)
    assert found["quality"] == str(costs[-1])


@pytest.mark.parametrize(
    "pattern", [r"costs? (\d+)", r"obj (?:=|is) (\d+)|cost (?:\d+)", r"(?i)COST (\d+)", r"c*ost (\d+)"]
)
def test_the_quick_search_for_a_pattern_misses_no_match(pattern):
    found = {}
    Command("", "", {}, None, pattern, None).scan(b"cost 7\n", found)
    assert found["quality"].endswith("7")


@pytest.mark.parametrize("approach", ["focused", "racing"])
def test_a_stopped_solvers_quality_of_0_is_real_and_a_cut_number_is_not(project, approach):
    body = "case $2 in *=0) echo o 50;; *=1) echo o 0;; *=2) echo o 70; printf 'o -1';; esac; exec sleep 9"
    keys = {"run_obj": "quality", "quality_pattern": r"^o (\S+)", "cutoff_time": 0.5, "approach": approach}
    script(project, body, params="a {0, 1, 2} [0]", **keys)
    assert yaml.safe_load(project.call().stdout) == {"a": "1"}
    assert sorted(project.runs.dropna(subset="cost").quality) == [0, 50, 70]
