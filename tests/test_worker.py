"""Limits, arguments and process trees, with real processes and real signals."""

import os
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import wait_for

from ramparils_hpc.target.target import Target
from ramparils_hpc.worker.gap import Gap

ESCAPES = "timeout 500 sleep 500 & (setsid sleep 500 &); (env -i TEST_PROJECT=$TEST_PROJECT setsid sleep 500 &)"


@pytest.mark.parametrize("algo", ["bash wrapper.sh", "cd . && X=1 bash wrapper.sh"])
def test_arguments_are_never_expanded(project, algo):
    instance = "=a b;$(touch pwned) 'é'*,\""
    params = "a {no 1e-06} [no 1e-06]\nb {'$HOME x'} ['$HOME x']\nc {`id`;*} [`id`;*]\n"
    project.shell_wrapper('printf "%s\\n" "$@" > args; say OK, 0, 0', params, instances=[instance], algo=algo)
    project.call()
    expected = [instance, "5", "-a", "no", "1e-06", "-b", "$HOME x", "-c", "`id`;*"]
    assert (project.folder / "args").read_text().splitlines() == expected
    assert project.runs.instance.tolist() == [instance]
    assert b",\"'=a b" in project.recorded()  # text to a spreadsheet too
    project.call("resume", project.out, "--add-time", "5")
    assert len(project.runs) == 1


def test_a_timeout_ends_the_whole_tree(project):
    body = f"if [ $1 = hangs ]; then trap '' TERM; {ESCAPES}; sleep 500; fi; say OK, 0.01, 0"
    project.shell_wrapper(body, instances=["hangs", "quick"], cutoff_time=0.5, grace=1)
    project.call()
    run = project.runs.set_index("instance").loc["hangs"]
    assert (run.outcome, run.runtime, run.censored) == ("unsolved", 0.5, True)
    assert run.wall_time >= 1.5
    assert not project.processes()


def test_what_a_finished_run_leaves_behind_is_killed_at_once(project):
    body = f"if [ $1 = first ]; then {ESCAPES}; echo $TMPDIR | tee where $TMPDIR/litter; else >ready; tail -f ready; fi"
    project.shell_wrapper(body + "; say OK, 0.01, 0", instances=["first", "second"], cores=1, cutoff_time=500)
    project.start()
    wait_for((project.folder / "ready").exists)
    wait_for(lambda: not project.processes("sleep"), 20)
    assert not os.listdir((project.folder / "where").read_text().strip())


def test_a_run_keeps_its_helpers_and_signals_only_its_own_group(project):
    helper = "(env -i sh -c 'until [ -e go ]; do sleep 0.05; done; touch helped' &); touch ready"
    waiting = "until [ -e {} ]; do sleep 0.05; done".format
    body = f"""case $1 in
        long) {helper}; {waiting("helped")};;
        signals) {waiting("ready")}; trap '' TERM; kill 0;;
        last) touch go;;
    esac; say OK, 0.01, 0"""
    project.shell_wrapper(body, instances=["long", "signals", "last"], approach="basic", cores=2, cutoff_time=30)
    project.call()
    assert project.runs.outcome.tolist() == ["solved"] * 3


@pytest.mark.parametrize("victims", ["driver", "guardian", "worker", "guardian and worker"])
def test_no_child_survives_a_kill(project, victims):
    body = f"if mkdir once; then {ESCAPES}; touch ready; sleep 500; fi; say OK, 0.01, 0"
    project.shell_wrapper(body, cutoff_time=500)
    driver = project.start()
    wait_for((project.folder / "ready").exists)
    guardian, worker = sorted(project.processes("ramparils_hpc.worker"), key=lambda p: p.ppid() != driver.pid)
    if "and" in victims:
        guardian.suspend()
    for name, process in (("driver", driver), ("worker", worker), ("guardian", guardian)):
        if name in victims:
            process.kill()
    if victims == "driver":
        wait_for(lambda: not project.processes(), 20)
        return
    project.finish(driver)
    assert project.runs.outcome.tolist() == ["solved"]  # run again, and not blamed
    # With both gone, only a process that has also cleared its environment is out of reach.
    assert len(project.processes()) <= ("and" in victims)


def test_a_run_that_keeps_killing_its_worker_is_blamed_alone(project):
    body = "if [ $1 = bomb ]; then kill -9 $PPID; sleep 500; fi; sleep 0.2; say OK, 0.2, 0"
    project.shell_wrapper(body, instances=["a", "bomb", "b", "c"], approach="basic", cores=4)
    project.call()
    assert project.runs.groupby("outcome").instance.agg(set).to_dict() == {
        "crashed": {"bomb"},
        "solved": {"a", "b", "c"},
    }


def test_floods_of_output_and_odd_bytes_do_not_hide_the_result(project):
    flood = "head -c 100000000 /dev/zero; echo; head -c 20000000 /dev/urandom >&2"
    project.shell_wrapper(
        f"{flood}; say OK, nonsense, 0; printf '#%%# RamParIls #%%# sat, 0.25, 7, 00ab\\r\\n'; say OK, 9, 9"
    )
    project.call()
    assert project.runs[["status", "runtime", "quality", "runhash"]].values.tolist() == [["sat", 0.25, 7, "00ab"]]


def test_memory_limit_counts_the_whole_tree(project):
    hog = "python3 -c 'import time; x = b\"x\" * 2**28; time.sleep(500)' & wait"
    project.shell_wrapper(
        f"if [ $1 = hog ]; then {hog}; fi; say OK, 0, 0", instances=["hog", "lean"], memory_limit="100M", cutoff_time=50
    )
    project.call()
    assert project.runs.set_index("instance").status.to_dict() == {"hog": "MEMOUT", "lean": "OK"}


def test_a_busy_run_that_is_short_of_cpu_time_gets_more_wall_time(project):
    trickle = """
import time
for _ in range(80):
    until = time.process_time() + 0.015
    time.sleep(0.04)
    while time.process_time() < until: pass
"""
    project.write("trickle.py", trickle)
    project.shell_wrapper("python3 -S trickle.py; say OK, 1.2, 0", cutoff_time=2.5, grace=1)
    project.call()
    assert project.runs.outcome.tolist() == ["solved"]
    assert project.runs.wall_time[0] > 3.5


def test_a_freeze_is_not_a_timeout(project):
    project.shell_wrapper(
        "touch ready; for n in 1 2 3 4 5; do sleep 0.1; done; say OK, 0.5, 0", cutoff_time=1, grace=1.5
    )
    driver = project.start()
    wait_for((project.folder / "ready").exists)
    frozen = project.processes("ramparils_hpc.worker") + project.processes("wrapper.sh")
    for process in frozen:
        process.send_signal(signal.SIGSTOP)
    signal.sigtimedwait([], 4)
    for process in frozen:
        process.send_signal(signal.SIGCONT)
    project.finish(driver)
    assert project.runs.outcome.tolist() == ["solved"]


def test_a_slow_neighbour_is_stopped_but_gets_the_full_cutoff(project):
    body = "echo $2 >> cutoffs; [ $4 = fast ] && sleep 0.05 || sleep 500; say OK, 0.05, 0"
    project.shell_wrapper(
        body, "a {fast, slow} [fast]", instances=list("abcdef"), approach="basic", cutoff_time=400, confirm=0
    )
    assert "exhausted" in project.call().stderr
    assert set((project.folder / "cutoffs").read_text().split()) == {"400"}
    assert project.runs.query("outcome == 'capped'").censored.tolist().count(True) > 0


def test_seeds_are_matched_and_reach_the_wrapper(project):
    body = 'say OK, 0.01, "$RAMPARILS_SEED"'
    project.shell_wrapper(
        body, "a {0, 1} [0]", instances=["x", "y"], deterministic=False, approach="basic", max_fidelity=5
    )
    project.call()
    runs = project.runs.query("outcome == 'solved'")
    assert (runs.seed == runs.quality).all()
    first, second = (set(zip(own.instance, own.seed, strict=True)) for _, own in runs.groupby("config_id"))
    assert first == second
    assert len(first) == 5


@pytest.mark.parametrize(
    ("line", "for_runtime", "for_quality"),
    [
        ("Theorem, 1, 2", "solved", "solved"),
        ("oPtImAl, 5, 0", "solved", "solved"),
        ("proved, 1, 2", "solved", "solved"),
        ("sat, 5.1, 2", "unsolved", "stopped"),
        ("GaveUp, 0.001, 2", "unsolved", "unsolved"),
        ("unknown, 1, 2", "unsolved", "unsolved"),
        ("UNKNOWN, 1, 2", "crashed", "crashed"),
        ("CRASHED, 0.001, 0", "crashed", "crashed"),
        ("Splendid, 1, 2", "crashed", "crashed"),
        ("sat, -1, 2", "crashed", "crashed"),
        ("sat, nan, 2", "crashed", "solved"),
        ("sat, 1, nan", "solved", "crashed"),
        ("sat, 1", "solved", "crashed"),
    ],
)
def test_outcomes(line, for_runtime, for_quality):
    for quality, expected in ((False, for_runtime), (True, for_quality)):
        target = Target("solver", ".", quality, ["Proved"], None, None)
        assert target.judge(target.find_answer(f"#%# RamParIls #%# {line}".encode()), 5)[0] == expected


@given(
    st.floats(0, 5), st.floats(1, 10), st.lists(st.floats(0.001, 100), min_size=1, max_size=40), st.floats(0.001, 1000)
)
def test_a_bound_never_overstates_a_run_with_the_gap_of_earlier_ones(offset, ratio, seen, runtime):
    gap = Gap()
    for reported in seen:
        gap.observe(reported, offset + ratio * reported, 0)
    assert gap.bound(offset + ratio * runtime) <= runtime
    assert (gap.bound(10**6) > 0) == (len(seen) >= 3)
