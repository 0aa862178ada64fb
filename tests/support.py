"""Real runs of the command, in a scratch project."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml
from processes import marked

from ramparils_hpc import load

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "ramparils_hpc"]
PARAMS = "a {0, 1, 2, 3, 4} [0]\nb {x, y} [x]\nc {on, off, 010} [off] | b in {y}\n"
WIDE = PARAMS + "".join(f"d{n} {{0, 1, 2}} [0]\n" for n in range(8))


def need(*programs, package):
    if not all(shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin") for name in programs):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs: apt-get install {package}")


def wait_for(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.05)
    return value


class Project:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "runs" / "scenario"
        self.started = []
        shutil.copy(ROOT / "tests" / "wrapper.py", folder)
        self.write("params.txt", PARAMS)
        self.write("train.txt", "".join(f"i{n}\n" for n in range(6)))
        self.scenario()

    def write(self, name, text):
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def scenario(self, **keys):
        base = {
            "algo": f"{sys.executable} -S wrapper.py",
            "paramfile": "params.txt",
            "instance_file": "train.txt",
            "cutoff_time": 5,
            "tuner_timeout": 60,
            "cores": 2,
            # Most tests count runs or rows, which takes a search that is simple to predict.
            "approach": "focused",
            "instance_shuffle": False,
        }
        self.write(
            "scenario.yaml", yaml.dump({k: v for k, v in (base | keys).items() if v is not None}, sort_keys=False)
        )

    def shell_wrapper(self, body, params="a {0} [0]\n", **keys):
        """One configuration on one instance, unless told otherwise. `say` prints a result line."""
        self.write("wrapper.sh", f'say() {{ echo "#%# RamParIls #%# $*"; }}\n{body}\n')
        self.write("params.txt", params)
        self.scenario(**{"algo": "bash wrapper.sh", "instance_file": None, "instances": ["i0"]} | keys)

    def start(self, *arguments, env=(), **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True} | options
        command = [*COMMAND, *map(str, arguments or ("run", "scenario.yaml"))]
        self.started.append(subprocess.Popen(command, cwd=self.folder, env=self.env(env), text=True, **streams))
        return self.started[-1]

    def env(self, extra=()):
        return os.environ | dict(extra) | {"TEST_PROJECT": str(self.folder)}

    def call(self, *arguments, expect=0, **options):
        return self.finish(self.start(*arguments, **options), expect)

    def finish(self, process, expect=0, seconds=240):
        stdout, stderr = process.communicate(timeout=seconds)
        assert process.returncode == expect, stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(process.args, expect, stdout, stderr)

    def status(self):
        return json.loads(self.call("status", self.out, "--json").stdout)

    def heartbeat(self):
        return json.loads((self.out / "status.json").read_text()) if (self.out / "status.json").exists() else {}

    @property
    def runs(self):
        return load(self.out).runs

    @property
    def log(self):
        return (self.out / "run.log").read_text() if (self.out / "run.log").exists() else ""

    def recorded(self):
        """The whole rows of runs.csv."""
        data = (self.out / "runs.csv").read_bytes() if (self.out / "runs.csv").exists() else b""
        return data[: data.rfind(b"\n") + 1]

    def wait_for_runs(self, more=5, seconds=90):
        target = max(1, self.recorded().count(b"\n")) + more
        wait_for(lambda: self.recorded().count(b"\n") >= target, seconds)

    def processes(self, word=""):
        return marked("TEST_PROJECT", str(self.folder), word)

    def assert_no_repeats(self):
        finished = self.runs.query("outcome != 'capped'")
        assert not finished.duplicated(["config_id", "instance", "seed", "cutoff"]).any()

    def close(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        for process in self.started:
            process.communicate()
