"""The command and the Python interface, on real local workers."""

import gc
import os
import pty
import signal
import sys
import threading

import pandas as pd
import pytest
import yaml
from support import WIDE, need, wait_for

import ramparils_hpc


def test_finds_the_best_and_prints_it_whole(project):
    done = project.call()
    best = yaml.safe_load(done.stdout)
    assert list(best) == ["a", "b", "c"]
    assert (best["a"], best["b"]) == ("3", "y")
    assert "on 6 runs of 6" in done.stderr
    assert "exhausted" in done.stderr
    assert (project.out / "incumbent.yaml").read_text() == done.stdout
    assert project.status()["state"] == "finished"
    assert not project.processes()

    for name in ("runs", "configs", "trajectory", "state"):
        assert len(pd.read_csv(project.out / f"{name}.csv"))
    frames = ramparils_hpc.load(project.out)
    assert set(frames.configs.c.dropna()) == {"on", "off", "010"}
    assert frames.configs.c.isna().tolist() == (frames.configs.b == "x").tolist()
    assert frames.trajectory.score.iloc[[0, -1]].tolist() == pytest.approx([0.05, 0.01])


def test_a_finished_run_is_reprinted_and_added_time_is_used(project):
    project.write("params.txt", WIDE)
    project.scenario(tuner_timeout=2)
    first, rows = project.call(), project.recorded()
    assert project.call().stdout == project.call("resume", project.out).stdout == first.stdout
    assert project.recorded() == rows

    project.call("resume", project.out, "--add-time", "2s")
    assert project.recorded().startswith(rows)
    assert 3 < project.runs.elapsed.max() < 8
    rows = project.recorded()
    project.call()  # the scenario file's shorter budget does not undo the added time
    assert project.recorded() == rows
    assert project.status()["tuner_timeout"] >= 4


def test_the_output_is_accepted_back_as_the_start(project):
    project.write("best.yaml", project.call().stdout)
    project.scenario(initial_config_file="best.yaml", max_runs=1, confirm=0)
    assert project.call("run", "scenario.yaml", "--out", "again").stdout == (project.folder / "best.yaml").read_text()


def test_specialize_returns_active_parameters_and_leaves_no_files(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("params.txt", "a {0, 3} [0]\nb {x, y} [x]\nc {on, off} [on] | b in {x}\n")
    before, thresholds = set(os.listdir()), gc.get_threshold()
    scenario = yaml.safe_load((project.folder / "scenario.yaml").read_text())
    assert ramparils_hpc.specialize({"a": "0", "b": "x", "c": "off"}, scenario) == {"a": "3", "b": "y"}
    assert set(os.listdir()) - before == {"calls.log"}
    assert gc.get_threshold() == thresholds
    assert (project.folder / "calls.log").read_text().count("-c off")
    with pytest.raises(RuntimeError, match="strategy: '9' is not a value of a"):
        ramparils_hpc.specialize({"a": "9"}, scenario)


def test_a_starting_value_may_differ_in_case_unless_that_is_ambiguous(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.shell_wrapper("say OK, 1, 0", "restart {false, true} [false]\nmode {ab, AB} [ab]", max_runs=1)
    assert ramparils_hpc.specialize({"restart": True, "mode": "AB"}, "scenario.yaml") == {
        "restart": "true",
        "mode": "AB",
    }
    with pytest.raises(RuntimeError, match="'Ab' is not a value of mode"):
        ramparils_hpc.specialize({"mode": "Ab"}, "scenario.yaml")


def test_tune_works_in_a_thread(project):
    results = []
    keys = yaml.safe_load((project.folder / "scenario.yaml").read_text())
    keys |= {"execdir": project.folder, "out_dir": "kept", "max_runs": 5}
    thread = threading.Thread(target=lambda: results.append(ramparils_hpc.tune(keys)))
    thread.start()
    thread.join()
    assert results[0].out_dir == project.folder / "kept"
    assert len(ramparils_hpc.load(results[0].out_dir).runs) == 5


def test_a_broken_wrapper_is_shown_and_can_be_run_again_once_mended(project):
    project.shell_wrapper("echo no licence >&2; exit 3", "a {0, 1, 2} [0]", instances=["i0", "i1"], error_log="errors")
    error = project.call(expect=1).stderr
    assert "bash wrapper.sh i0 5 -a" in error
    assert "no licence" in error
    assert "no licence" in (project.folder / "errors").read_text()
    assert project.status()["state"] == "failed"

    project.shell_wrapper("say OK, 0.1, 0", "a {0, 1, 2} [0]", instances=["i0", "i1"])
    project.call()
    assert "crashed" not in set(project.runs.outcome)
    assert (project.out / "failed-1" / "runs.csv").exists()


@pytest.mark.parametrize(
    ("answer", "keys", "message"),
    [
        ("Proved, 0.1, 0", {}, "solved_statuses"),
        ("TIMEOUT, 5, 0", {}, "No run was solved"),
        ("TIMEOUT, 5, 0", {"run_obj": "quality"}, "No run gave a valid quality"),
        ("ABORT, 0, 0", {}, "ABORT"),
    ],
)
def test_a_run_without_a_result_fails(project, answer, keys, message):
    project.shell_wrapper(f"say {answer}", **keys)
    done = project.call(expect=1)
    assert message in done.stderr
    assert not done.stdout


def test_the_budget_holds_however_long_the_cutoff(project):
    project.shell_wrapper(
        "[ $4 = 0 ] || sleep 1000; say OK, 0.01, 0", "a {0, 1} [0]", cutoff_time="4h", tuner_timeout=2, pruning=False
    )
    assert project.call().stdout == "a: '0'\n"
    assert "capped" in set(project.runs.outcome)
    assert not project.processes()


def test_a_slow_start_up_never_gets_the_best_capped(project):
    project.scenario(cores=6, approach="basic", instance_file=None, instances=["i0", "i1", "i2"])
    project.write("params.txt", "a {0, 1, 3} [0]\nb {x, y} [x]\n")
    done = project.call(env={"START_UP": "0.3", "SCALE": "0.02"})
    assert yaml.safe_load(done.stdout) == {"a": "3", "b": "y"}
    frames = ramparils_hpc.load(project.out)
    best = frames.runs[frames.runs.config_id == frames.trajectory.config_id.iloc[-1]]
    # A run may be cancelled when another neighbour wins first, but no bound may say more than the truth.
    assert best.runtime.max() <= 0.02


@pytest.mark.parametrize("approach", ["racing", "focused"])
def test_one_slot_and_a_run_budget_give_one_trajectory(project, approach):
    project.write("params.txt", WIDE)
    project.scenario(cores=1, max_runs=70, num_run=7, approach=approach, instance_shuffle=True)
    seen = []
    for out in ("first", "second"):
        project.call("run", "scenario.yaml", "--out", out, env={"SCALE": "0.002"})
        frames = ramparils_hpc.load(project.folder / out)
        seen.append((frames.trajectory[["config_id", "score", "n_runs"]], frames.runs[["config_id", "instance"]]))
    assert len(seen[0][1]) == 70
    for first, second in zip(*seen, strict=True):
        pd.testing.assert_frame_equal(first, second)


def test_debug_keys(project):
    project.scenario(max_runs=30, debug_log="logs/debug.txt")
    assert "ils:" not in project.call().stderr
    assert "ils: summary rounds=" in (project.folder / "logs/debug.txt").read_text()
    project.scenario(max_runs=30, debug=True, debug_wrapper=True, debug_solver=True)
    shown = project.call("run", "scenario.yaml", "--out", "loud").stderr
    assert all(text in shown for text in ("ils: new incumbent", "wrapper.py i0 5 -a 0 -b x", "i0: SAT, 0.05"))


def test_a_terminal_gets_a_live_display_and_ctrl_c_restores_it(project):
    project.write("params.txt", WIDE)
    ours, theirs = pty.openpty()
    driver = project.start(stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    screen = bytearray()
    wait_for(lambda: screen.extend(os.read(ours, 2**16)) or b"speed-up" in screen)
    driver.send_signal(signal.SIGINT)
    wait_for(lambda: screen.extend(os.read(ours, 2**16)) or b"resume" in screen)
    assert driver.wait(30) == 130
    assert all(word in screen for word in (b"Budget", b"busy", b"Incumbent", b"\x1b[?25h"))
    os.close(ours)


@pytest.mark.parametrize("name", ["highs", "minisat", "tsp"])
def test_examples_tune_their_solvers(project, name):
    if name == "minisat":
        need("minisat", package="minisat")
    (project.folder / "params.txt").unlink()
    project.call("example", name, "my example")
    done = project.call("run", "my example/scenario.yaml", "--set", "max_runs=12", "--set", "test_instance_file=")
    assert len(yaml.safe_load(done.stdout)) >= 5
    assert set(project.runs.outcome) <= {"solved", "capped"}


def test_an_example_overwrites_nothing(project):
    assert "would be overwritten" in project.call("example", "highs", ".", expect=2).stderr
    assert sys.executable in (project.folder / "scenario.yaml").read_text()
