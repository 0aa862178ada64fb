"""A private Slurm cluster for the length of a `with` block."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "tests" / "tools" / "slurm-sandbox"
QUICK = {"SANDBOX_SCHED": "batch_sched_delay=0,sched_interval=1,sched_min_interval=0", "SANDBOX_REQUEUE_DELAY": "5"}


@contextmanager
def slurm_sandbox(**settings):
    """Gives the sandbox's folder, and points Slurm's commands at it. The script lists the settings."""
    previous = os.environ.get("SLURM_CONF")
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        try:
            subprocess.run(["bash", SCRIPT, "up", folder], env=os.environ | settings, check=True)
            os.environ["SLURM_CONF"] = f"{folder}/slurm.conf"
            yield Path(folder)
        finally:
            subprocess.run(["bash", SCRIPT, "down", folder], check=False)
            os.environ.pop("SLURM_CONF", None)
            os.environ.update({"SLURM_CONF": previous} if previous else {})
