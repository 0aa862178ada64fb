"""Drivers and workers on real Slurm. Each test has a cluster of its own."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from support import ROOT, WIDE, wait_for

pytestmark = pytest.mark.usefixtures("slurm")
slow = pytest.mark.slow


def shell(command, **options):
    return subprocess.run(command, shell=True, text=True, capture_output=True, check=True, **options).stdout.strip()


def jobs(state="all"):
    """The ids of the live jobs."""
    return shell("squeue -h -r -o %i" + (f" -t {state}" if state != "all" else "")).split()


@pytest.fixture
def endless(project):
    """Call it with the `slurm` keys. The run goes on until it is stopped."""

    def configure(**slurm):
        project.write("params.txt", WIDE)
        project.scenario(tuner_timeout=3600, slurm={"workers": 2, "slots": 2} | slurm)
        return project

    os.environ["SCALE"] = "0.1"
    yield configure
    del os.environ["SCALE"]


def wait_for_workers(project, n=2):
    wait_for(lambda: project.log.count(" is up: ") >= n, 150)
    project.wait_for_runs()


def stop_and_check(project):
    project.call("stop", project.out)
    wait_for(lambda: not jobs() and not project.processes())
    assert set(project.runs.outcome) <= {"solved", "capped"}
    assert not project.runs.duplicated(["worker", "offset"]).any()


def preempt():
    shell("sbatch -p urgent -N 4 --exclusive -o /dev/null --wrap 'sleep 1'")


def test_a_run_goes_through_one_job_array_and_cancels_no_other_job(project):
    other = shell("sbatch --parsable -o /dev/null --wrap 'sleep 600'")
    project.write("wrapper.py", "import os; assert os.environ['LOADED']\n" + (ROOT / "tests/wrapper.py").read_text())
    project.scenario(slurm={"workers": 2, "slots": 3, "setup": ["export LOADED=yes"], "mem_per_cpu": "100M"})
    out = project.folder / "it's a $(run) dir"
    best = yaml.safe_load(project.call("run", "scenario.yaml", "--out", out, env={"SBATCH_EXPORT": "ALL"}).stdout)
    assert (best["a"], best["b"]) == ("3", "y")
    project.out = out
    assert project.runs.job_id.str.fullmatch(r"\d+_[01]").all()
    assert project.status()["cpu_models"]
    assert jobs() == [other]


def test_runs_are_pinned_to_their_own_cpus(project):
    body = "grep Cpus_allowed_list /proc/self/status >> cpus; sleep 1; say OK, 1, 0"
    slots = min(len(os.sched_getaffinity(0)), 16)
    slurm = {"slots": slots, "use_srun": False}
    project.shell_wrapper(body, instances=[str(n) for n in range(slots)], approach="basic", slurm=slurm)
    project.call()
    confined = slots == len(os.sched_getaffinity(0))
    assert len(set((project.folder / "cpus").read_text().splitlines())) == (slots if confined else 1)


@pytest.mark.parametrize("queued", [False, True])
def test_ctrl_c_leaves_no_job(endless, queued):
    project = endless(sbatch={"begin": "now+1hour"} if queued else {})
    driver = project.start()
    if queued:
        wait_for(lambda: project.heartbeat().get("pending_reasons") == ["BeginTime"])
        assert (project.status()["workers_pending"], project.status()["elapsed"]) == (2, 0)
    else:
        wait_for_workers(project)
    os.killpg(driver.pid, signal.SIGINT)
    project.finish(driver, 130, seconds=30)
    assert not jobs()
    assert not project.processes()
    project.call("resume", project.out, "--local", "--set", f"max_runs={len(project.runs) + 5}")


def test_a_new_driver_adopts_the_workers_and_a_copy_leaves_them_alone(endless):
    project = endless()
    driver = project.start()
    wait_for_workers(project)
    driver.kill()
    before = jobs()
    shutil.copytree(project.out, project.folder / "copy")
    project.call("resume", "copy", "--set", "max_runs=1")
    project.call("stop", "copy")
    project.start("resume", project.out)
    wait_for_workers(project, 4)
    assert jobs() == before
    stop_and_check(project)
    project.assert_no_repeats()


def test_orphaned_workers_exit(endless):
    project = endless(orphan_exit=3)
    driver = project.start()
    wait_for_workers(project)
    driver.kill()
    wait_for(lambda: not jobs() and not project.processes())


def test_idle_workers_are_dismissed(project):
    project.shell_wrapper("sleep 500", cutoff_time=500, slurm={"workers": 3, "idle_exit": 2})
    project.start()
    wait_for(lambda: project.log.count("is dismissed") == 2 and len(jobs()) == 1)
    stop_and_check(project)


@pytest.mark.parametrize("how", ["scancel", "preemption", "sigkill"])
def test_lost_workers_are_replaced_and_the_solver_is_not_blamed(endless, how):
    project = endless(partition="scavenge")
    project.start()
    wait_for_workers(project)
    if how == "sigkill":
        for process in project.processes("ramparils_hpc.worker"):
            process.kill()
    else:
        preempt() if how == "preemption" else shell("scancel " + " ".join(jobs()))
    wait_for_workers(project, 4)
    stop_and_check(project)
    assert re.search(r"\(job \d+_\d\) is gone", project.log)


def test_workers_that_cannot_start_stop_the_run_and_show_their_log(endless):
    project = endless(workers=3, setup=["echo module not found; exit 1"])
    error = project.call(expect=1).stderr
    assert "failed to start" in error
    assert "module not found" in error
    assert not jobs()


def test_a_closed_terminal_does_not_end_the_run(endless):
    project, (ours, theirs) = endless(), pty.openpty()
    driver = project.start(stdout=theirs, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    wait_for(lambda: os.read(ours, 2**16) and project.recorded().count(b"\n") > 3)
    os.close(ours)
    driver.send_signal(signal.SIGHUP)
    project.wait_for_runs(30)
    stop_and_check(project)
    assert driver.wait(30) == 0


def test_errors_come_before_the_queue(endless):
    project = endless(partition="scavenger")
    for verb in ("run", "submit"):
        assert (
            "no partition 'scavenger'. Did you mean 'scavenge'" in project.call(verb, "scenario.yaml", expect=2).stderr
        )
    assert "Invalid feature" in endless(constraint="gpu").call(expect=2).stderr
    assert "nvalid license" in endless(sbatch={"licenses": "none"}).call(expect=2).stderr
    assert "no node has over 64000" in endless(mem_per_cpu="900G").call(expect=2).stderr
    assert "no node has over 16" in endless(slots=17).call(expect=2).stderr
    shell("scontrol update nodename=node4 nodehostname=elsewhere")
    assert "cannot see" in endless().call("submit", "scenario.yaml", "--out", "/dev/shm/run", expect=2).stderr
    assert not project.out.exists()
    assert not shell("squeue -h -t all")


def test_jobs_fit_the_partitions_time_limit(endless):
    shell("scontrol update partitionname=main maxtime=20")
    assert "allows 0:20:00. Lower it" in endless(time="1h").call(expect=2).stderr
    assert "less than a run" in endless().call("run", "scenario.yaml", "--set", "cutoff_time=1h", expect=2).stderr
    project = endless()
    project.call("submit", "scenario.yaml")
    wait_for_workers(project)
    assert set(shell("squeue -h -o %l").split()) == {"20:00"}
    stop_and_check(project)


def test_nodes_that_are_down_are_waited_for(endless):
    shell("scontrol update nodename=node[1-4] state=drain reason=maintenance")
    project = endless()
    project.call("submit", "scenario.yaml")
    project.call("stop", project.out)


def test_workers_get_the_sites_defaults_whatever_the_driver_asks_for(endless):
    project = endless(driver={"partition": "main"})
    project.call("submit", "scenario.yaml", env={"SBATCH_PARTITION": "scavenge", "SBATCH_MEM_PER_CPU": "70"})
    wait_for_workers(project)
    assert sorted(shell("squeue -h -r -o %P/%m").split()) == ["main/2G", "scavenge/70M", "scavenge/70M"]
    stop_and_check(project)


def test_only_one_memory_option_is_given(endless):
    memory = {"sbatch": {"mem-per-gpu": "8G"}}
    project = endless(**memory, driver=memory)
    text = project.call("submit", "scenario.yaml", "--set", "memory_limit=1G", "--dry-run").stdout
    assert text.count("#SBATCH --mem") == text.count("#SBATCH --mem-per-gpu") == 2


def test_every_command_goes_to_the_named_cluster(endless):
    """A second cluster needs accounting, so the commands note where they were sent and then stay at home."""
    project = endless(sbatch={"clusters": "far"})
    (project.folder / "bin").mkdir()
    for name in ("squeue", "sinfo", "sbatch", "scancel"):
        body = f'echo "{name} $SLURM_CLUSTERS" >> {project.folder}/calls; unset SLURM_CLUSTERS\n'
        body += 'for word; do [ -f "$word" ] && sed -i /--clusters/d "$word"; done\n'
        project.write(f"bin/{name}", f'#!/bin/bash\n{body}exec {shutil.which(name)} "${{@/--clusters=/--comment=}}"\n')
        (project.folder / "bin" / name).chmod(0o755)
    env = {"PATH": f"{project.folder}/bin:{os.environ['PATH']}"}
    driver = project.start(env=env)
    wait_for_workers(project)
    driver.kill()
    project.call("stop", project.out, env=env)
    assert set((project.folder / "calls").read_text().splitlines()) == {
        "squeue far",
        "sinfo far",
        "sbatch far",
        "scancel far",
    }


def test_dropping_queued_workers_keeps_the_others_in_the_queue(endless):
    project = endless(workers=4, sbatch={"begin": "now+1hour"})
    driver = project.start()
    wait_for(lambda: "Submitted job" in project.log)
    driver.kill()
    before = jobs()
    project.start("resume", project.out, "--set", "slurm.workers=2")
    wait_for(lambda: len(jobs()) < 4)
    assert set(jobs()) < set(before) and len(jobs()) == 2
    project.call("stop", project.out)


def test_stop_holds_when_it_meets_a_requeue(endless):
    project = endless()
    project.call("submit", "scenario.yaml")
    wait_for_workers(project)
    driver = min(project.processes("ramparils_hpc resume"), key=lambda process: process.create_time())
    driver.suspend()
    driver.send_signal(signal.SIGUSR1)
    stop = project.start("stop", project.out)
    wait_for(lambda: (project.out / "control").read_text() == "s")
    driver.resume()
    project.finish(stop)
    wait_for(lambda: not jobs() and not project.processes())
    assert project.status()["state"] == "interrupted"


def test_a_driver_in_an_array_requeues_itself_alone(endless):
    project = endless()
    env = project.env({"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    script = (ROOT / "slurm_templates/driver.sbatch").read_text()
    script = script.replace("# Set-up", "[[ $SLURM_ARRAY_TASK_ID = 0 ]] && exec sleep 600\n# Set-up")
    array = shell("sbatch --parsable --array=0-1 /dev/stdin scenario.yaml", input=script, cwd=project.folder, env=env)
    wait_for_workers(project)
    shell(f"scancel --batch --signal=USR1 {array}_1")
    wait_for_workers(project, 4)
    assert [shell(f"squeue -h -j {array}_{task} -O RestartCnt") for task in (0, 1)] == ["0", "1"]
    project.call("stop", project.out)


def test_scancel_during_the_grace_time_is_final(endless, start_slurm):
    start_slurm(SANDBOX_GRACE="300")
    driver = {"partition": "scavenge", "sbatch": {"nodelist": "node4"}}
    project = endless(driver=driver, sbatch={"exclude": "node4"})
    job = project.call("submit", "scenario.yaml").stdout.strip()
    wait_for_workers(project)
    shell("sbatch -p urgent -w node4 --exclusive -o /dev/null --wrap 'sleep 1'")
    wait_for(lambda: shell(f"squeue -h -j {job} -O PreemptTime")[0].isdigit())
    time.sleep(4)
    shell(f"scancel {job}")
    wait_for(lambda: not jobs())
    assert "successor" not in project.log


def test_a_dry_run_shows_scripts_and_cost_and_writes_nothing(endless):
    project = endless(account="a b", time="90m", cpus_per_run=2, driver={"partition": "urgent"})
    text = project.call("submit", "scenario.yaml", "--dry-run").stdout
    for part in ("--account='a b'", "--partition=urgent", "--array=0-1%2", "--cpus-per-task=4", "--time=90"):
        assert f"#SBATCH {part}\n" in text
    assert "at most 9.2 core-hours" in text
    assert not project.out.exists()


def test_submit_runs_to_the_end(project):
    project.scenario(slurm={"slots": 4})
    job = project.call("submit", "scenario.yaml").stdout.split()[-1]
    assert job in jobs()
    assert "already has a driver" in project.call("submit", "scenario.yaml", expect=1).stderr
    assert "finished" in project.call("status", project.out, "--watch").stdout
    assert project.status()["incumbent"]["a"] == "3"
    wait_for(lambda: not jobs())
    assert "only print its result" in project.call("submit", project.out).stderr
    wait_for(lambda: not jobs())


def test_time_added_shows_while_the_driver_is_queued(project):
    project.scenario(tuner_timeout=1)
    project.write("params.txt", WIDE)
    project.call()
    project.call("submit", project.out, "--add-time", "1h", "--set", "slurm.driver.sbatch.begin=now+1hour")
    text = project.call("status", project.out).stdout
    project.call("stop", project.out)
    assert " 0% spent" in text
    assert "0 running" in text


def test_a_pending_driver_shows_its_reason_and_can_be_stopped(endless):
    project = endless(driver={"sbatch": {"begin": "now+1hour"}})
    project.call("submit", "scenario.yaml")
    wait_for(lambda: "BeginTime" in project.status()["message"])
    assert project.status()["state"] == "pending"
    project.call("stop", project.out)
    assert (jobs(), project.status()["state"]) == ([], "interrupted")


def test_the_template_works_by_hand_in_a_job_that_has_mem(project):
    project.scenario(slurm={"workers": 2, "slots": 2, "mem_per_cpu": 100})
    env = project.env({"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    template = ROOT / "slurm_templates/driver.sbatch"
    shell(f"sbatch --wait --mem=3G -n 2 --array=5 {template} scenario.yaml", cwd=project.folder, env=env)
    assert project.status()["state"] == "finished"
    assert not jobs()


@pytest.mark.parametrize("requeue", [True, False])
@pytest.mark.parametrize("how", ["warning", "preemption"])
def test_the_driver_comes_back_and_then_stays_dead_after_scancel(endless, how, requeue):
    driver = {"partition": "scavenge", "sbatch": {"no-requeue": not requeue, "nodelist": "node4"}}
    project = endless(driver=driver, sbatch={"exclude": "node4"})
    first = project.call("submit", "scenario.yaml").stdout.strip()
    wait_for_workers(project)
    workers = set(project.runs.job_id)
    if how == "warning":
        shell(f"scancel --batch --signal=USR1 {first}")
    else:
        shell("sbatch -p urgent -w node4 --exclusive -o /dev/null --wrap 'sleep 1'")
    wait_for_workers(project, 4)
    (second,) = (job for job in jobs("running") if "_" not in job)
    assert (second == first) == requeue
    assert workers <= set(jobs())
    assert project.log.count("Submitted job") == 1

    shell(f"scancel {second}")
    wait_for(lambda: not jobs() and not project.processes())
    assert project.status()["state"] == "interrupted"
    project.assert_no_repeats()


def test_successors_are_bounded(endless):
    project = endless(setup=[], driver={"sbatch": {"no-requeue": True, "begin": "now+1hour"}})
    shell("scancel " + project.call("submit", "scenario.yaml").stdout)
    script = (project.out / "driver.sbatch").read_text().replace("SUCCESSOR=0", "SUCCESSOR=30")
    job = shell("sbatch --parsable --begin=now", input=script, env=project.env())
    wait_for_workers(project)
    shell(f"scancel --batch --signal=USR1 {job}")
    wait_for(lambda: not jobs())
    assert "30 successors" in project.status()["message"]


def test_arrays_are_split_and_a_submit_limit_leaves_fewer_workers(endless, start_slurm):
    start_slurm(SANDBOX_MAX_ARRAY="2", SANDBOX_MAX_JOBS="6")
    project = endless(workers=8, slots=1)
    project.start()
    wait_for(lambda: "took no more workers" in project.log)
    wait_for_workers(project, 3)
    assert 2 <= project.log.count("Submitted job") < 8
    stop_and_check(project)


@slow
def test_the_time_limits_of_driver_and_workers(endless):
    project = endless(time="1m", driver={"time": "1m"})
    project.call("submit", "scenario.yaml")
    wait_for(lambda: "requeued itself" in project.log and project.log.count("Submitted job") > 1, 240)
    project.wait_for_runs(50, 150)
    assert "its time is up" in project.log
    stop_and_check(project)


@slow
def test_a_killed_slurmd_with_its_node(endless, slurm):
    project = endless(workers=1)
    project.start()
    wait_for_workers(project, 1)
    node = project.runs.host[0]
    os.kill(int((slurm / "pids" / node).read_text()), signal.SIGKILL)
    for process in project.processes("ramparils_hpc.worker"):
        process.kill()
    shell(f"scontrol update nodename={node} state=down reason=dead")  # Slurm itself takes 5 minutes to conclude this
    wait_for(lambda: project.runs.host.nunique() == 2, 200)
    project.call("stop", project.out)
    assert "crashed" not in set(project.runs.outcome)


@slow
def test_a_restarted_controller(endless, slurm):
    project = endless()
    project.start()
    wait_for_workers(project)
    os.kill(int((slurm / "pids/slurmctld").read_text()), signal.SIGTERM)
    max(project.processes("ramparils_hpc.worker"), key=lambda process: process.pid).kill()
    wait_for(lambda: "took no more workers" in project.log, 200)
    project.wait_for_runs(20)
    shell(f"setsid slurmctld -D -f {slurm}/slurm.conf >/dev/null 2>&1 & echo $! > {slurm}/pids/slurmctld")
    wait_for_workers(project, 3)
    stop_and_check(project)


@slow
def test_minutes_in_the_queue_are_free_and_cost_few_queries(endless):
    project = endless(workers=20, sbatch={"begin": "now+200"})
    (project.folder / "bin").mkdir()
    for name in ("squeue", "sinfo", "scontrol", "sacct", "sbatch", "scancel"):
        project.write(f"bin/{name}", f'#!/bin/sh\necho >> {project.folder}/queries\nexec {shutil.which(name)} "$@"\n')
        (project.folder / "bin" / name).chmod(0o755)
    project.start(env={"PATH": f"{project.folder}/bin:{os.environ['PATH']}"})
    time.sleep(75)
    project.write("queries", "")
    time.sleep(120)
    assert 0 < len((project.folder / "queries").read_text()) <= 4
    assert project.status()["elapsed"] == 0
    wait_for_workers(project)
    stop_and_check(project)
