"""What a released version wrote keeps opening. Never regenerate a folder of `stored/`: add one for a new format."""

import shutil

import pytest
from support import ROOT

from ramparils_hpc import load

versions = pytest.mark.parametrize("version", sorted(ROOT.glob("tests/stored/*")), ids=lambda path: path.name)


@versions
@pytest.mark.parametrize("name", ["focused", "racing"])
def test_a_stored_run_opens_whole_and_resumes(project, version, name):
    shutil.copytree(version, project.folder, dirs_exist_ok=True)
    project.out = project.folder / name
    rows = project.recorded()
    assert len(load(project.out).runs) == rows.count(b"\n") - 1
    assert project.status()["state"] == "finished"
    project.call("report", name)
    assert project.call("resume", name).stdout == (version / name / "incumbent.yaml").read_text()
    project.call("resume", name, "--set", "max_runs=40")
    assert project.recorded().startswith(rows)
    assert len(project.recorded()) > len(rows)
    project.assert_no_repeats()


@versions
def test_a_stored_cache_answers(project, version):
    shutil.copytree(version, project.folder, dirs_exist_ok=True)
    as_filled = "--set=approach=focused", "--set=instance_shuffle=false"
    # The final race begins at a moment that depends on timing, and asks for runs that the cache never had.
    project.call("run", "scenario.yaml", *as_filled, "--set=confirm=0")
    run_again = project.runs.query("host != 'cache'")
    assert len(project.runs) == 15
    assert len(run_again) == run_again.config_id.nunique() <= 6  # three check each of its two files


def test_a_run_of_version_1_keeps_the_defaults_that_it_began_with(project):
    """Its solver exits with 0, has `{seed}` in its command, and was timed by the CPU."""
    shutil.copytree(ROOT / "tests/stored/1", project.folder, dirs_exist_ok=True)
    project.out = project.folder / "command"
    for budget in (20, 25):
        project.call("run", "command.yaml", "--out", "command", "--set", f"max_runs={budget}")
    runs = project.runs.query("outcome != 'capped'")
    assert len(runs) > 20
    assert (set(runs.outcome), set(runs.seed)) == ({"solved"}, {-1})
    assert runs.runtime.equals(runs.cpu_time)
