"""Machines, solvers and files that misbehave, with real processes. `test_faults.py` has more in virtual time."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from support import wait_for

from ramparils_hpc import load

ABC = "".join(f"{name} {{0, 1, 2}} [0]\n" for name in "abc")
OPTIMUM = dict.fromkeys("abc", "2")
INSTANCES = [f"i{n}" for n in range(6)]
# Reports 0.2 s less 0.02 s for each step toward the optimum, times $FACTOR, and takes a fifth of 0.2 s.
SLOPE = "ms=$(( ${FACTOR:-1} * (200 - 20 * ($4 + $6 + $8)) )); sleep 0.04; say SAT, 0.$(printf %03d $ms), 0"
DOWN = '[ -e down ] && { echo "no licence" >&2; exit 1; }'
both = pytest.mark.parametrize("approach", ["focused", "racing"])


def sloped(project, before="", **keys):
    project.shell_wrapper(f"{before}\n{SLOPE}", ABC, **{"instances": INSTANCES, "tuner_timeout": 200} | keys)


def assert_unharmed(project, done):
    assert yaml.safe_load(done.stdout) == OPTIMUM
    assert set(project.runs.outcome) <= {"solved", "capped"}
    project.assert_no_repeats()


@both
def test_an_outage_is_waited_out(project, approach):
    sloped(project, DOWN, approach=approach)
    driver = project.start()
    project.wait_for_runs(10)
    project.write("down", "")
    wait_for(lambda: project.heartbeat().get("faulty_nodes"))
    assert "no licence" in project.log
    assert "Waiting" in project.call("status", project.out).stdout
    (project.folder / "down").unlink()
    done = project.finish(driver)
    assert_unharmed(project, done)
    assert "works again" in done.stderr
    assert set(load(project.out).controls.outcome) == {"solved", "crashed"}


def test_a_solver_that_hangs_in_an_outage_is_not_timed_out(project):
    sloped(
        project, "while [ -e down ]; do sleep 0.1; done", cutoff_time=0.5, grace=0.5, approach="basic", pruning=False
    )
    driver = project.start()
    project.wait_for_runs(10)
    project.write("down", "")
    wait_for(lambda: "No more runs go to" in project.log)
    (project.folder / "down").unlink()
    assert_unharmed(project, project.finish(driver))


def test_an_outage_during_the_test_gives_no_verdict_until_it_is_over(project):
    sloped(project, DOWN, max_runs=40, outage_timeout=1)
    project.call()
    project.write("test.txt", "".join(f"t{n}\n" for n in range(6)))
    project.write("down", "")
    error = project.call("test", project.out, "--instances", "test.txt", expect=1).stderr
    assert all(part in error for part in ("Gave up after waiting", "no licence"))
    (project.folder / "down").unlink()
    assert "default 6 of 6, tuned 6 of 6" in project.call("test", project.out).stdout


@pytest.mark.parametrize(
    ("fault", "workers", "said"),
    [("exit 127", 2, "crashes now"), ("exit 127", 1, "crashes now"), ("FACTOR=2", 2, "slower than node")],
)
def test_a_sick_node_is_dropped_named_and_not_handed_back(project, slurm, fault, workers, said):
    section = {"workers": workers, "slots": 3, "sbatch": {"exclusive": True}}
    sloped(project, f"[ $SLURMD_NODENAME = node1 ] && {fault}", slurm=section, approach="basic", pruning=False)
    done = project.call()
    assert_unharmed(project, done)
    assert said in project.status()["dropped_nodes"]["node1"]
    assert "Dropped  node1" in done.stderr
    assert "node1" not in set(project.runs.host)
    assert project.log.count("host=node1") == 1


def test_a_wrapper_that_is_broken_on_every_node_is_shown(project, slurm):
    project.shell_wrapper("echo no such option >&2; exit 2", slurm={})
    error = project.call(expect=1).stderr
    assert all(part in error for part in ("all of them crashed, on node1, node2", "no such option"))


def test_a_run_that_is_killed_beside_others_is_tried_again_alone(project):
    body = """touch $1.began $1.on; until [ -e lean.began -a -e tight.began -a -e greedy.began ]; do sleep 0.05; done
        [ $1 = lean ] && until [ -e tight.died ]; do sleep 0.05; done
        [ $1 = greedy ] || [ $1 = tight -a -e lean.on ] && { touch $1.died; kill -9 $$; }
        sleep 0.5; rm $1.on; say OK, 0.3, 0"""
    project.shell_wrapper(body, instances=["tight", "greedy", "lean"], approach="basic", cores=3)
    done = project.call()
    assert project.runs.set_index("instance").outcome.to_dict() == {
        "tight": "solved",
        "greedy": "crashed",
        "lean": "solved",
    }
    assert "when memory runs out" in done.stderr
    assert set(load(project.out).voided.instance) == {"tight", "greedy"}


@pytest.fixture
def memory_cgroup():
    """Processes that join it share 600 MB."""
    own = [line.split(":")[2] for line in Path("/proc/self/cgroup").read_text().split() if ":memory:" in line]
    group = Path(f"/sys/fs/cgroup/memory{''.join(own)}/ramparils-{os.getpid()}")
    try:
        group.mkdir()
        (group / "memory.limit_in_bytes").write_text(str(600 * 2**20))
        (group / "memory.swappiness").write_text("0")
    except OSError:
        pytest.skip("needs root, and version 1 of the memory cgroup")
    yield group
    wait_for(lambda: not (group / "cgroup.procs").read_text())
    group.rmdir()


HOLD = "import sys, time; x = b'x' * (int(sys.argv[1]) << 20); time.sleep(1)"


def test_the_kernels_kill_for_memory_is_a_memout_only_when_alone(project, memory_cgroup):
    project.write("hold.py", HOLD)
    body = f"{sys.executable} -S hold.py $1 && say OK, 1, 0"
    project.shell_wrapper(body, instances=["350", "351", "900"], approach="basic", cores=3, cutoff_time=30)
    project.finish(project.start(preexec_fn=lambda: (memory_cgroup / "cgroup.procs").write_text("0")))
    assert project.runs.set_index("instance").status.to_dict() == {"350": "OK", "351": "OK", "900": "MEMOUT"}


def test_another_jobs_kill_for_memory_does_not_make_a_crash_a_memout(project, memory_cgroup):
    project.write("hold.py", HOLD)
    other_job = f"(echo 0 > {memory_cgroup}/cgroup.procs; exec {sys.executable} -S hold.py 900)"
    body = f"[ $1 = good ] && say OK, 1, 0 || {{ {other_job}; exit 3; }}"
    project.shell_wrapper(body, instances=["good", "bad"], approach="basic", cores=1, cutoff_time=30)
    project.call()
    assert project.runs.set_index("instance").outcome.to_dict() == {"good": "solved", "bad": "crashed"}


def install(project, name, text):
    (project.folder / name).parent.mkdir(exist_ok=True)
    project.write(name, text)
    (project.folder / name).chmod(0o755)


@pytest.mark.parametrize(
    ("keys", "file"),
    [
        ({"algo": None, "command": "cad {params}"}, "bin/cad"),
        ({"algo": "sh calls-it.sh"}, "bin/cad"),
        ({"algo": f"{sys.executable} calls_it.py"}, "bin/cad"),
        ({"algo": f"{sys.executable} calls_it.py"}, "helper.py"),
        ({"algo": f"{sys.executable} -S -m package"}, "package/part.py"),
        ({"algo": "env OPTIONS=options.cfg bash wrapper.sh"}, "options.cfg"),
        ({"depends_on": ["data"]}, "data/weights"),
    ],
)
def test_a_changed_file_of_the_solver_is_refused_on_resuming(project, keys, file):
    line = "#%# RamParIls #%# OK, 0.1, 0"
    install(project, "bin/cad", "#!/bin/sh\nexit 10\n")
    install(project, "calls-it.sh", f"cad; echo '{line}'\n")
    install(project, "calls_it.py", f"import helper, subprocess\nsubprocess.run(['cad'])\nprint('{line}')\n")
    install(project, "package/__main__.py", f"print('{line}')\n")
    for name in ("helper.py", "package/part.py", "data/weights"):
        install(project, name, "")
    project.write("options.cfg", "")
    project.shell_wrapper("say OK, 0.1, 0", ABC, max_runs=3, **keys)
    env = {"PATH": f"{project.folder}/bin:{os.environ['PATH']}"}
    project.call(env=env)
    project.write(file, (project.folder / file).read_text() + "# version 2\n")
    assert Path(file).name in project.call("resume", project.out, "--set", "max_runs=6", env=env, expect=2).stderr
    project.call("resume", project.out, "--set", "max_runs=6", "--same-results", env=env)
    assert project.runs.solver.dropna().nunique() == 2


def test_files_that_the_solver_writes_are_not_taken_for_its_own(project):
    project.write("proof.drat", "")
    install(project, "built", "#!/bin/sh\n")
    body = 'echo $RANDOM >> ${PROOF}; echo "# $RANDOM" >> built; say OK, 0.1, 0'
    project.shell_wrapper(body, ABC, algo="env PROOF=proof.drat bash wrapper.sh", max_runs=5)
    project.call()
    project.call("resume", project.out, "--set", "max_runs=10")
    assert len(project.runs) == 10


def test_a_solver_that_is_edited_mid_run_stops_it(project):
    sloped(project, "sleep 0.1")
    driver, original = project.start(), (project.folder / "wrapper.sh").read_text()
    project.wait_for_runs()
    project.write("edited", original.replace("200 -", "900 -"))
    (project.folder / "edited").replace(project.folder / "wrapper.sh")
    assert "wrapper.sh has changed" in project.finish(driver, 2).stderr
    assert project.runs.query("outcome == 'solved'").runtime.max() <= 0.2
    project.write("wrapper.sh", original)
    project.call("resume", project.out, "--set", f"max_runs={len(project.runs) + 5}")


def test_a_change_that_no_file_shows_is_found_by_repeating_runs(project):
    sloped(project, cache_db="cache", max_runs=30)
    project.call()
    rows = project.recorded()
    error = project.call("resume", project.out, "--set", "max_runs=60", env={"FACTOR": "4"}, expect=2).stderr
    assert "other results than those recorded" in error
    assert project.recorded() == rows
    for out, cached in (("stale", False), ("again", True)):
        shown = project.call("run", "scenario.yaml", "--out", out, env={"FACTOR": "4"}).stderr
        assert "The cache is passed over" in shown
        assert ("of them from the cache" in shown) == cached
        assert load(project.folder / out).runs.query("outcome == 'solved'").runtime.min() > 0.3
    project.call("resume", project.out, "--same-results", env={"FACTOR": "4"})


def test_the_solver_is_identified_on_the_node_where_setup_has_chosen_it(project, slurm):
    for best in "01":
        install(project, f"v{best}/mysolver", f"#!/bin/sh\n[ $1 = {best} ] && echo 0.4 || echo 0.5\n")
        setup = [f"export PATH={project.folder}/v{best}:$PATH"]
        project.shell_wrapper("say OK, $(mysolver $4), 0", "a {0, 1, 2} [2]", cache_db="cache", slurm={"setup": setup})
        assert project.call("run", "scenario.yaml", "--out", f"run{best}").stdout == f"a: '{best}'\n"
    error = project.call("run", "scenario.yaml", "--out", "run0", "--set", "tuner_timeout=99", expect=2).stderr
    assert "mysolver has changed" in error


@pytest.mark.parametrize("how", ["in place", "by renaming", "deleted"])
def test_saving_a_csv_during_the_run_loses_nothing(project, how):
    sloped(project, approach="basic", pruning=False)
    driver, path = project.start(), project.out / "runs.csv"
    project.wait_for_runs()
    opened = project.recorded()
    project.wait_for_runs()
    rows = project.recorded()
    if how != "in place":
        path.rename(project.folder / "elsewhere")
    if how != "deleted":
        path.write_bytes(opened.replace(b"\n", b"\r\n"))
    done = project.finish(driver)
    assert_unharmed(project, done)
    assert project.recorded().startswith(rows)
    assert len(project.runs) == project.status()["runs"] >= 27 * 6
    assert "has been put back" in done.stderr


def test_deleting_the_workers_folder_costs_only_their_runs(project):
    sloped(project, approach="basic", pruning=False)
    driver = project.start()
    project.wait_for_runs()
    (project.out / "workers").rename(project.folder / "trash")
    assert_unharmed(project, project.finish(driver, seconds=80))
    assert not project.processes()


def resave(path):
    pd.read_csv(path).to_csv(path, index=False)


def as_spreadsheet(path):
    text = path.read_text().replace("True", "TRUE").replace("False", "FALSE").replace("\n", "\r\n")
    path.write_bytes(b"\xef\xbb\xbf" + text.encode() + b"\r\n")


def punch_hole(path):
    lines = path.read_bytes().splitlines(keepends=True)
    if len(lines) > 8:
        path.write_bytes(b"".join([*lines[:3], lines[3][:9], bytes(300), lines[4][20:], *lines[5:]]))


def reverse(path):
    header, *rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *reversed(rows)]))


@pytest.mark.parametrize("edit", [resave, as_spreadsheet, punch_hole, reverse])
def test_csvs_that_other_programs_have_saved_give_the_same_winner(project, edit):
    params = "b {true, false} [false]\nf {0.50, 0.80} [0.50]\nm {None, on} [None]\nk {1, 2, 3} [1] | m in {on}\n"
    body = 'say OK, 0.$((90 - $(echo " $* " | grep -o " true\\| 0.80\\| on\\| 3 " | wc -l) * 10)), 0'
    project.shell_wrapper(body, params, instances=INSTANCES[:3], approach="racing")
    first, configs = project.call().stdout, load(project.out).configs
    assert yaml.safe_load(first) == {"b": "true", "f": "0.80", "k": "3", "m": "on"}
    for path in project.out.glob("*.csv"):
        edit(path)
    assert project.call().stdout == project.call("resume", project.out, "--add-time", "9").stdout == first
    assert set(map(str, load(project.out).configs.values)) <= set(map(str, configs.values))
    project.call("report", project.out)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("runs.csv", None),
        ("configs.csv", ""),
        ("runs.csv", "config_id;instance\n"),
        ("trajectory.csv", "elapsed,solver_seconds,config_id,score,n_runs,repeat\n0,0,x,many,1,0\n"),
        ("inputs/params.txt", None),
        ("inputs/instances.json", ""),
    ],
)
def test_a_file_that_is_past_reading_is_named(project, name, text):
    project.scenario(max_runs=3)
    project.call()
    (project.out / name).unlink()
    if text is not None:
        (project.out / name).write_text(text)
    for command in ("resume", "report"):
        assert name in project.call(command, project.out, expect=2).stderr


def test_a_last_row_that_an_editor_left_without_its_newline_counts(project):
    project.scenario(max_runs=20)
    project.call()
    before = load(project.out)
    for name in ("runs.csv", "trajectory.csv"):
        (project.out / name).write_text((project.out / name).read_text().rstrip())
    for _ in range(2):
        after = load(project.out)
        assert after.runs.equals(before.runs) and after.trajectory.equals(before.trajectory)
        project.call("resume", project.out)


def test_a_csv_with_no_rows_yet_is_put_back_too(project):
    sloped(project, approach="basic", pruning=False)
    driver = project.start()
    project.wait_for_runs()
    pd.read_csv(project.out / "instances.csv").to_csv(project.out / "solvers.csv")
    pd.read_csv(project.out / "voided.csv").to_csv(project.out / "voided.csv")
    assert_unharmed(project, project.finish(driver))


def test_an_unwritable_stdout_is_a_failure(project):
    project.scenario(max_runs=3)
    for command in (("run", "scenario.yaml"), ("status", project.out)):
        with open("/dev/full", "w") as full:
            error = project.call(*command, stdout=full, expect=1).stderr
        assert "No space left" in error
        assert "Exception" not in error


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_report_on_a_full_disk(project):
    project.scenario(max_runs=3)
    project.call()
    (project.out / "report").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8k", "tmpfs", project.out / "report"], check=True)
    try:
        assert "cannot write the report" in project.call("report", project.out, expect=1).stderr
    finally:
        subprocess.run(["umount", "-l", project.out / "report"], check=True)


def test_no_file_of_a_folder_is_dropped_silently(project):
    (project.folder / "in").mkdir()
    for name in ("plain", "no\N{NO-BREAK SPACE}break"):
        project.write(f"in/{name}", "")
    project.scenario(instance_file="in")
    assert "Instances: 2" in project.call("check", "scenario.yaml", "--no-run").stdout
    project.write(os.fsdecode(b"in/caf\xe9"), "")
    assert r"in/caf\xe9: this file's name is not UTF-8" in project.call(expect=2).stderr


def test_one_file_under_two_names_is_one_instance(project):
    project.write("i0", "")
    (project.folder / "link").symlink_to("i0")
    project.write("test.txt", f"./i0\nlink\n{project.folder}/i0\nother\n")
    project.shell_wrapper("say OK, 0.$((5 - $4)), 0", "a {0, 1} [0]", test_instance_file="test.txt")
    assert "overlaps the training set in 1 instance" in project.call().stderr
    assert sorted(project.runs.instance) == ["i0", "i0", "other", "other"]


def test_a_paramfile_in_both_folders_is_ambiguous(project):
    (project.folder / "sub").mkdir()
    for name in ("scenario.yaml", "train.txt"):
        project.write(f"sub/{name}", (project.folder / name).read_text())
    project.write("sub/params.txt", "z {0} [0]")
    check = "check", "sub/scenario.yaml", "--no-run"
    assert "--set execdir=sub" in project.call(*check, expect=2).stderr
    assert "Parameters: 3" in project.call(*check, "--set", "execdir=.").stdout
    project.write("sub/wrapper.py", "")
    assert "Parameters: 1" in project.call(*check, "--set", "execdir=sub").stdout
