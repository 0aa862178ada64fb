"""Results shared between runs, and with RamParILS."""

import sqlite3
import subprocess
import sys

import pytest
import yaml

from ramparils_hpc import load

CHECKS = 3  # runs of different configurations that are repeated before a cache is trusted


def calls(project):
    log = project.folder / "calls.log"
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


def fresh_run(project, out, *overrides):
    """The instances of the runs that the cache did not answer. The wrapper's own log must have as many calls."""
    project.call("run", "scenario.yaml", "--out", out, *(f"--set={override}" for override in overrides))
    frames = load(project.folder / out)
    own = frames.runs.query("host != 'cache' and outcome != 'capped'")
    assert len(calls(project)) >= len(own) + len(frames.controls)
    return own.instance.tolist()


def test_a_second_run_repeats_only_a_few_runs_until_the_wrapper_or_an_instance_changes(project):
    project.write("cache", "someone else's file")
    project.write("i0", "first")
    project.scenario(cache_db="cache", cores=1, max_runs=25)
    assert len(fresh_run(project, "a")) == 25
    assert len(fresh_run(project, "b")) == CHECKS
    project.write("i0", "other")
    again = fresh_run(project, "c")
    assert again.count("i0") == (load(project.folder / "c").runs.instance == "i0").sum()
    assert len(again) - again.count("i0") <= CHECKS
    project.write("wrapper.py", (project.folder / "wrapper.py").read_text() + "\n")
    assert len(fresh_run(project, "d")) == 25
    assert (project.folder / "cache").read_text() == "someone else's file"


def test_cutoffs_are_respected_and_crashes_are_not_kept(project):
    body = "echo $1 >> calls.log; case $1 in quick) say OK, 1, 0;; slow) say OK, 3, 0;; hard) say TIMEOUT, $2, 0;; esac"
    project.shell_wrapper(body, instances=["quick", "slow", "hard", "crash"], cache_db="cache", approach="basic")
    assert len(fresh_run(project, "a")) == 4
    # The first is a check. With two slots, either could end first.
    assert fresh_run(project, project.out, "cutoff_time=2", "cores=1") == ["quick", "crash"]
    assert project.runs.set_index("instance").cost.to_dict() == {"quick": 1, "slow": 2, "hard": 2, "crash": 2}
    assert sorted(fresh_run(project, "c", "cutoff_time=9")) == ["crash", "hard", "quick"]


def test_drivers_share_a_cache_at_once(project):
    project.scenario(cache_db="cache", approach="basic", pruning=False)
    for driver in [project.start("run", "scenario.yaml", "--out", f"run{n}", f"--set=num_run={n}") for n in range(3)]:
        project.finish(driver)
    with next(project.folder.glob("cache.d/*/0.csv")).open("a") as file:
        file.write("ram-0,torn")
    calls(project)
    assert 0 < len(fresh_run(project, "last", "cores=1")) <= 3 * CHECKS  # for each driver's file


def test_a_cache_of_the_real_ramparils_saves_runs(project):
    project.scenario(
        cache_db="old.dbcache", approach="basic", pruning=False, tuner_timeout=4, instance_file=None, instances=["i0"]
    )
    project.write("i0", "")
    script = (
        "import ramparils as r, yaml; r.specialize(dict(a='0', b='x', c='off'), yaml.safe_load(open('scenario.yaml')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=project.folder, check=True, capture_output=True)
    before = (project.folder / "old.dbcache").read_bytes()
    assert "Imported" in project.call("import-cache", "old.dbcache", "scenario.yaml").stderr
    assert "Imported 0 results" in project.call("import-cache", "old.dbcache", "scenario.yaml").stderr
    assert (project.folder / "old.dbcache").read_bytes() == before
    (stored,) = sqlite3.connect(project.folder / "old.dbcache").execute("SELECT count(*) FROM results").fetchone()
    calls(project)
    assert stored > 0
    assert len(fresh_run(project, project.out, "tuner_timeout=60", "cores=1")) == 20 - stored + CHECKS
    assert "not a cache" in project.call("import-cache", "params.txt", "scenario.yaml", expect=2).stderr


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_export(project, flags):
    body = "case $1 in a) say sat, 0.5, 0, 0f;; b) say sat, 1, 0, 00000000000000ff;; c) say Timeout, 5, 0;; esac"
    project.shell_wrapper(body, "x {010} [010]", instances=["c", "b", "a"])
    project.call()
    project.call("export", project.out, *flags)
    name, out = project.runs.config_id[0], project.folder / "solverpy_db"
    assert (out / "solved/scenario" / name).read_text() == "a\nb\n"
    assert (out / "status/scenario" / name).read_text().splitlines()[1:] == [
        "b\tsat\t1.000\t00000000000000ff",
        "c\tTimeout\t5.000\t",
    ]
    assert yaml.safe_load((out / "confs/scenario" / name).read_text()) == {"x": "010"}
    assert (out / "runhashes/scenario.txt").read_text() == f"{name} 00000000000000f0 3\n"
