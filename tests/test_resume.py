"""Kills, torn rows, moves and rival drivers."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from support import WIDE, Project, wait_for

from ramparils_hpc import mailbox
from ramparils_hpc.errors import TuningError
from ramparils_hpc.messages import Beat
from ramparils_hpc.store import lock
from ramparils_hpc.store.csvlog import CsvLog


@pytest.fixture
def endless(project):
    project.write("params.txt", WIDE)
    project.scenario(tuner_timeout=600)
    return project


def test_sigkill_at_random_points_loses_and_repeats_nothing(endless):
    rng, rows = random.Random(0), b""
    for turn in range(8):
        driver = endless.start()
        if turn % 2:
            endless.wait_for_runs(rng.randint(1, 30), 25)  # less than the lock's own recovery takes
        else:
            time.sleep(rng.uniform(0.1, 1.2))
        driver.kill()
        driver.wait()
        assert endless.recorded().startswith(rows)
        rows = endless.recorded()
    assert endless.status()["state"] == "interrupted"
    endless.call("resume", endless.out, "--set", f"max_runs={len(endless.runs) + 30}")
    assert endless.recorded().startswith(rows)
    endless.assert_no_repeats()
    assert not endless.runs.duplicated(["worker", "offset"]).any()
    assert not endless.processes()


def test_results_that_only_the_worker_had_are_collected(endless):
    driver = endless.start()
    endless.wait_for_runs(20)
    driver.kill()
    wait_for(lambda: not endless.processes())
    before = endless.runs
    (endless.out / "runs.csv").write_bytes(b"".join(endless.recorded().splitlines(keepends=True)[:10]))
    endless.call("resume", endless.out, "--set", "max_runs=1")
    columns = ["config_id", "instance", "runtime", "offset"]
    assert endless.runs[columns][: len(before)].equals(before[columns])


def test_torn_rows_and_a_move_of_the_whole_project(endless, tmp_path_factory):
    driver = endless.start()
    endless.wait_for_runs(20)
    driver.kill()
    wait_for(lambda: not endless.processes())
    rows = endless.recorded()
    for name in ("runs", "configs", "state", "trajectory"):
        with (endless.out / f"{name}.csv").open("ab") as file:
            file.write(b'ram-0,"torn \xc3')
    assert len(endless.runs) == rows.count(b"\n") - 1
    moved = Project(tmp_path_factory.mktemp("elsewhere"))
    shutil.rmtree(moved.folder)
    endless.folder.rename(moved.folder)
    assert "Waiting" not in moved.call("resume", moved.out, "--set", f"max_runs={len(moved.runs) + 20}").stderr
    assert moved.recorded().startswith(rows)
    assert b"torn" not in moved.recorded()
    assert b"torn" in (moved.out / "runs.csv.torn").read_bytes()
    moved.assert_no_repeats()


def test_a_second_driver_is_refused_but_a_copy_is_free(endless):
    driver = endless.start()
    endless.wait_for_runs()
    for command in (("run", "scenario.yaml"), ("resume", endless.out)):
        assert f"already running there (process {driver.pid}" in endless.call(*command, expect=1).stderr
    assert endless.status()["state"] == "running"
    driver.send_signal(signal.SIGSTOP)
    shutil.copytree(endless.out, endless.folder / "copy")
    driver.send_signal(signal.SIGCONT)
    assert "Waiting" not in endless.call("resume", "copy", "--set", "max_runs=1").stderr
    endless.wait_for_runs()
    assert "is gone" not in endless.log


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_process_and_a_resumable_run(endless, number):
    driver = endless.start()
    endless.wait_for_runs()
    os.killpg(driver.pid, number)
    assert "ramparils-hpc resume" in endless.finish(driver, 128 + number, seconds=20).stderr
    assert not endless.processes()
    assert endless.status()["state"] == "interrupted"
    endless.call("resume", endless.out, "--set", f"max_runs={len(endless.runs) + 10}")
    assert "crashed" not in set(endless.runs.outcome)


def test_stop_and_watch(endless):
    driver = endless.start()
    endless.wait_for_runs()
    watcher = endless.start("status", endless.out, "--watch")
    assert "running" in watcher.stdout.readline()
    endless.call("stop", endless.out)
    assert "a:" in endless.finish(driver).stdout
    assert "interrupted" in endless.finish(watcher).stdout
    endless.start("resume", endless.out)
    endless.wait_for_runs(150)  # the old request does not stop the new driver


def test_a_frozen_driver_that_thaws_after_a_takeover_corrupts_nothing(endless):
    frozen = endless.start()
    endless.wait_for_runs()
    frozen.send_signal(signal.SIGSTOP)
    successor = endless.start("resume", endless.out)
    endless.wait_for_runs(20, lock.STALE + 30)
    frozen.send_signal(signal.SIGCONT)
    assert "taken over" in endless.finish(frozen, 1).stderr
    endless.wait_for_runs()
    endless.call("stop", endless.out)
    endless.finish(successor)
    endless.assert_no_repeats()


@pytest.mark.parametrize(
    ("name", "edit", "named"),
    [
        ("wrapper.py", lambda text: text + "# edited\n", "wrapper has changed"),
        ("params.txt", lambda text: text.replace("4}", "4, 5}"), "parameter a was {0, 1, 2, 3, 4}"),
        ("train.txt", lambda text: text + "new\n", "new is in only one"),
        ("i0", lambda text: text.upper(), "instance has changed"),
        ("scenario.yaml", lambda text: text + "overall_obj: par10\n", "overall_obj was mean and is now par10"),
    ],
)
def test_a_change_that_would_mix_results_is_refused(project, name, edit, named):
    project.write("i0", "p cnf")
    project.scenario(max_runs=3)
    project.call()
    rows = project.recorded()
    project.write(name, edit((project.folder / name).read_text()))
    assert named in project.call(expect=2).stderr
    assert project.recorded() == rows
    if name in ("wrapper.py", "i0"):
        assert named in project.call("resume", project.out, expect=2).stderr
        project.call("resume", project.out, "--same-results")
    project.call("resume", project.out, "--set", "max_runs=6")
    assert "cutoff_time cannot change" in project.call("resume", project.out, "--set", "cutoff_time=9", expect=2).stderr


def test_a_folder_of_the_users_is_not_overwritten(project):
    assert "no run directory" in project.call("run", "scenario.yaml", "--out", ".", expect=2).stderr
    assert "not a run directory" in project.call("resume", ".", expect=2).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_full_disk_stops_cleanly_and_resumably(endless):
    disk = endless.folder / "runs"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
    try:
        driver = endless.start()
        endless.wait_for_runs(20)
        subprocess.run(["dd", "if=/dev/zero", f"of={disk}/ballast"], capture_output=True, check=False)
        assert "disk or the quota is full" in endless.finish(driver, 1).stderr
        assert not endless.processes()
        rows = endless.recorded()
        (disk / "ballast").unlink()
        endless.call("resume", endless.out, "--set", f"max_runs={len(endless.runs) + 20}")
        assert endless.recorded().startswith(rows)
        assert "crashed" not in set(endless.runs.outcome)
    finally:
        subprocess.run(["umount", "-l", disk], check=True)


def test_caching_views_of_a_filesystem_hide_no_row(two_views):
    here, there = two_views
    first = CsvLog(here / "rows.csv", ["n"])
    (here / "box").write_bytes(mailbox.encode([Beat()]))
    reader = mailbox.Reader(there / "box")
    assert len(reader.read()) == (there / "rows.csv").stat().st_size - 1 == 1  # the old sizes are now cached there
    first.append([[n] for n in range(5000)])
    first.close()
    with (here / "box").open("ab") as box:
        box.write(mailbox.encode([Beat()] * 5000))
    second = CsvLog(there / "rows.csv", ["n"], fence=True)
    assert len(list(second.read(list))) == len(reader.read()) == 5000
    second.close()


def take_lock(folder):
    return lock.DriverLock(folder, lambda: 0, lambda _: None)


def test_a_driver_that_was_replaced_while_taking_the_lock_gives_way(tmp_path, monkeypatch):
    acquire = lock.SoftReadWriteLock.acquire_write

    def freeze_and_be_replaced(self, **options):
        acquire(self, **options)
        (card,) = (tmp_path / lock.FOLDER).glob("card@*")
        card.rename(card.with_name(card.name.replace("card@", "card@other-")))

    monkeypatch.setattr(lock.SoftReadWriteLock, "acquire_write", freeze_and_be_replaced)
    with pytest.raises(TuningError, match="another driver"), take_lock(tmp_path):
        pass
    assert [card.host[:6] for card in lock.holders(tmp_path)] == ["other-"]


def test_a_stale_listing_of_the_lock_is_outwaited(tmp_path, monkeypatch):
    acquire = lock.SoftReadWriteLock.acquire_write

    def fail_once(self, **options):
        monkeypatch.setattr(lock.SoftReadWriteLock, "acquire_write", acquire)
        raise lock.SoftFileLockProtocolError("driver", "claim", "listed but gone")

    monkeypatch.setattr(lock.SoftReadWriteLock, "acquire_write", fail_once)
    with take_lock(tmp_path) as taken:
        assert taken.held
