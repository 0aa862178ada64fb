"""What a released version wrote keeps opening. Never regenerate a folder of `stored/`: add one for a new format."""

import shutil

import pytest
from support import ROOT

from ramparils_hpc import load

pytestmark = pytest.mark.parametrize("version", sorted(ROOT.glob("tests/stored/*")), ids=lambda path: path.name)


@pytest.mark.parametrize("name", ["focused", "racing"])
def test_a_stored_run_opens_whole_and_resumes(project, version, name):
    shutil.copytree(version, project.folder, dirs_exist_ok=True)
    project.out = project.folder / name
    rows = project.recorded()
    assert len(load(project.out).runs) == rows.count(b"\n") - 1
    assert project.status()["state"] == "finished"
    assert project.call("resume", name).stdout == (version / name / "incumbent.yaml").read_text()
    project.call("resume", name, "--set", "max_runs=40")
    assert project.recorded().startswith(rows)
    assert len(project.recorded()) > len(rows)
    project.assert_no_repeats()


def test_a_stored_cache_answers(project, version):
    shutil.copytree(version, project.folder, dirs_exist_ok=True)
    project.call()
    run_again = project.runs.query("host != 'cache'")
    assert len(project.runs) == 15
    assert len(run_again) == run_again.config_id.nunique() == 4  # three check its first file, and one its second
