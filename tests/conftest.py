import subprocess

import pytest
from hypothesis import HealthCheck, Phase, settings
from sandbox import QUICK, slurm_sandbox
from support import ROOT, Project, need

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture
def start_slurm():
    """Starts a real four-node Slurm of the test's own, and gives its folder."""
    need("slurmctld", "slurmd", "sbatch", "munged", "ss", package="slurm-wlm munge iproute2")
    sandboxes = []

    def start(**extra):
        sandboxes.append(slurm_sandbox(**QUICK | {"SANDBOX_GRACE": "2"} | extra))
        return sandboxes[-1].__enter__()

    yield start
    for sandbox in sandboxes:
        sandbox.__exit__(None, None, None)


@pytest.fixture
def slurm(start_slurm):
    return start_slurm()


@pytest.fixture
def two_views(tmp_path_factory):
    """Two caching views of one folder, as two NFS clients have."""
    need("bindfs", "fusermount", package="bindfs fuse3")
    folder, script = tmp_path_factory.mktemp("views"), ROOT / "tests/tools/stale-fs"
    subprocess.run(["bash", script, "up", folder], check=True)
    yield folder / "a", folder / "b"
    subprocess.run(["bash", script, "down", folder], check=True)
