"""Injects seeded faults into a run on a sandbox Slurm, then checks it against the wrapper's own log of calls.

It needs root, for the namespaces in which processes see another host name or another view of the filesystem.
"""

import argparse
import io
import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import pandas as pd
import psutil
import yaml
from processes import marked
from sandbox import QUICK, SCRIPT, slurm_sandbox

from ramparils_hpc import load

# Each call has a token of its own, which it logs and then reports as its runhash. A run takes 0.1 s, and 0.01 s more
# for each step by which a parameter falls short of 3. Files in $CHAOS make it fail, or on one node fail or crawl.
WRAPPER = """
[ -e $CHAOS/down ] && { echo "licence server unreachable" >&2; exit 1; }
[ -e $CHAOS/broken-$SLURMD_NODENAME ] && { echo "error while loading shared libraries" >&2; exit 127; }
read token < /proc/sys/kernel/random/uuid
time=100; shift 2
while [ $# -gt 1 ]; do time=$((time + 10 * (3 - $2))); shift 2; done
[ -e $CHAOS/slow-$SLURMD_NODENAME ] && time=$((2 * time))
time=0.$time
sleep $time || { echo "#%# RamParIls #%# CRASHED, 0, 0"; exit; }
echo $token >> $CHAOS/calls.log
echo "#%# RamParIls #%# OK, $time, 0, $token"
"""
PARAMETERS, NODES = [f"p{n}" for n in range(12)], 56
TOKEN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NO_FLOCK = "#include <errno.h>\nint flock(int fd, int operation) { errno = ENOSYS; return -1; }\n"
FAULTS = {
    "kill_driver": 4,
    "tear_csv": 3,
    "kill_worker": 3,
    "tear_results": 2,
    "freeze_driver": 3,
    "freeze_worker": 3,
    "cancel_worker": 2,
    "preempt": 1,
    "outage": 3,
    "break_node": 0.6,
    "slow_node": 0.6,
    "save_live_csv": 2,
    "save_idle_csv": 1,
    "edit_solver": 0.2,
}


def shell(command: str) -> str:
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=False).stdout


class Chaos:
    def __init__(self, folder: Path, filesystem: str, approach: str, rng: random.Random, stack: ExitStack) -> None:
        self.folder, self.rng, self.env = folder, rng, os.environ | {"CHAOS": str(folder)}
        self.store = self.home = folder / "store"
        self.store.mkdir()
        self.views = [""]
        if filesystem != "plain":
            tool, locks = SCRIPT.with_name("stale-fs"), "local" if filesystem == "local-locks" else "shared"
            subprocess.run(["bash", tool, "up", folder], env=os.environ | {"STALE_LOCKS": locks}, check=True)
            stack.callback(subprocess.run, ["bash", tool, "down", folder])
            self.home = folder / "a"
            self.views.append(f"mount --bind {folder}/b {folder}/a;")
        if filesystem == "no-flock":
            subprocess.run(["cc", "-shared", "-xc", "-o", folder / "shim.so", "-"], input=NO_FLOCK.encode(), check=True)
            self.env["LD_PRELOAD"] = str(folder / "shim.so")
        stack.callback(lambda: self.send(signal.SIGKILL, self.processes()))
        (self.store / "wrapper.sh").write_text(WRAPPER)
        (self.store / "params.txt").write_text("".join(f"{name} {{0, 1, 2, 3}} [0]\n" for name in PARAMETERS))
        slurm = {"workers": 4, "slots": 4, "partition": "scavenge", "python": self.python(self.views[-1])}
        keys = {"algo": "bash wrapper.sh", "paramfile": "params.txt", "instances": list("abcdefgh"), "slurm": slurm}
        keys |= {"cutoff_time": 5, "tuner_timeout": "1d", "approach": approach}
        (self.store / "s.yaml").write_text(json.dumps(keys))
        self.runs = self.store / "run/runs.csv"
        self.seen, self.read_to, self.problems, self.host = set(), 0, [], "true"
        self.down_until = 0.0
        self.start("run", "s.yaml", "--out", "run")

    def python(self, setup: str) -> str:
        """Shell text that starts Python in namespaces of its own."""
        script = f'{setup} cd {self.home}; exec {sys.executable} "$@"'
        return f"unshare -mu sh -c {shlex.quote(script)} sh"

    def start(self, *arguments: str) -> None:
        python = self.python(f"{self.rng.choice(self.views)} {self.host};")
        with (self.folder / "drivers.log").open("a") as log:
            command = f"exec {python} -m ramparils_hpc {' '.join(arguments or ('resume', 'run'))}"
            self.driver = subprocess.Popen(command, shell=True, env=self.env, stdout=log, stderr=log)

    def processes(self, word: str = "") -> list[psutil.Process]:
        return marked("CHAOS", str(self.folder), word)

    def worker(self) -> list[psutil.Process]:
        """A started worker's guardian, then all below it."""
        while True:
            with suppress(psutil.Error, IndexError):
                worker = self.rng.choice([p for p in self.processes("hpc.worker") if "python" in p.parent().name()])
                if worker.children():
                    return [worker.parent(), worker, *worker.children(recursive=True)]
            self.check()

    def send(self, number: int, processes: list) -> None:
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(number)

    def freeze(self, processes: list) -> None:
        self.send(signal.SIGSTOP, processes)
        time.sleep(self.rng.choice([0.2, 0.5, 1, 2, 9 * (self.rng.random() < 0.3)]))
        self.send(signal.SIGCONT, processes)

    def kill_driver(self, torn: str = "") -> None:
        self.driver.kill()
        self.driver.wait()
        if torn:
            with (self.store / "run" / torn).open("a") as file:
                file.write("ram-0,a,-1,5.0,CRASH")
        self.start()

    def tear_csv(self) -> None:
        self.kill_driver(self.rng.choice(["runs.csv", "runs.csv", "state.csv", "configs.csv", "trajectory.csv"]))

    def kill_worker(self) -> None:
        self.send(signal.SIGKILL, [self.rng.choice(self.worker()[:2])])

    def tear_results(self) -> None:
        worker = self.worker()[1]
        with suppress(psutil.Error):
            worker.suspend()
            stem = self.store / Path(worker.cmdline()[3]).relative_to(self.home)
            with stem.with_suffix(".out").open("a") as file:
                file.write('["done",["ram-0","a",-1,5.0,"CRASHED"')
            worker.kill()

    def freeze_driver(self) -> None:
        self.freeze([self.driver])

    def freeze_worker(self) -> None:
        self.freeze(self.worker())

    def cancel_worker(self) -> None:
        with suppress(psutil.Error):
            shell(f"scancel {self.worker()[0].environ()['SLURM_JOB_ID']}")

    def preempt(self) -> None:
        with suppress(psutil.Error):
            node = self.worker()[0].environ()["SLURMD_NODENAME"]
            shell(f"sbatch -p urgent -w {node} --exclusive -o /dev/null --wrap true")

    def outage(self) -> None:
        """It goes on while other faults strike."""
        (self.folder / "down").touch()
        self.down_until = time.monotonic() + self.rng.choice([0.05, 0.3, 1, 3])

    def sicken_node(self, how: str) -> None:
        """For good, so the run has to give the node up."""
        with suppress(psutil.Error):
            (self.folder / f"{how}-{self.worker()[0].environ()['SLURMD_NODENAME']}").touch()

    def break_node(self) -> None:
        self.sicken_node("broken")

    def slow_node(self) -> None:
        self.sicken_node("slow")

    def save_live_csv(self) -> None:
        """As an editor does: what it read a moment ago, either in place or under a new inode."""
        self.wait_for_rows()
        path = self.home / "run" / self.rng.choice(["runs.csv", "runs.csv", "configs.csv", "state.csv"])
        draft, data = path.with_name("draft") if self.rng.random() < 0.5 else path, path.read_bytes()
        time.sleep(0.3)
        draft.write_bytes(data[: data.rfind(b"\n") + 1])
        draft.replace(path)
        time.sleep(3)  # a kill before the driver has looked would lose its newest rows

    def save_idle_csv(self) -> None:
        """While no driver runs: with Windows line ends, with a blank line, or by pandas."""
        self.driver.kill()
        self.driver.wait()
        path = self.home / "run" / self.rng.choice(["runs.csv", "configs.csv", "state.csv", "trajectory.csv"])
        data = path.read_bytes()
        data, how = data[: data.rfind(b"\n") + 1], self.rng.choice(["crlf", "blank", "pandas"])
        if how == "pandas":
            pd.read_csv(io.BytesIO(data)).to_csv(path, index=False)
        else:
            path.write_bytes(data + b"\n" if how == "blank" else data.replace(b"\r", b"").replace(b"\n", b"\r\n"))
        self.read_to = 0
        self.start()

    def edit_solver(self) -> None:
        """The driver has to stop. It is started again once the edit is undone."""
        self.wait_for_rows()
        driver, self.driver = self.driver, None
        for text in (WRAPPER.replace("time=100", "time=300"), WRAPPER):
            (self.home / "draft").write_text(text)
            (self.home / "draft").replace(self.home / "wrapper.sh")
            give_up = time.monotonic() + 200
            while driver.poll() is None and time.monotonic() < give_up:
                self.check()
        if driver.poll() != 2:
            self.problems.append("an edited solver was not refused")
            driver.kill()
        self.start()

    def take_over(self) -> None:
        """A driver on another host replaces a frozen one, which then thaws."""
        self.wait_for_rows()
        frozen, self.host = self.driver, f"hostname host{self.rng.randrange(10**6)}"
        frozen.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
        self.check()
        began = time.monotonic()
        self.start()
        self.wait_for_rows()
        frozen.send_signal(signal.SIGCONT)
        if time.monotonic() - began > 60 or frozen.wait(60) != 1:
            self.problems.append("a takeover was late, or the thawed driver did not give way")

    def wait_for_rows(self) -> None:
        before, give_up = len(self.seen), time.monotonic() + 150
        while len(self.seen) == before:
            if time.monotonic() > give_up:
                sys.exit(f"no progress:\n{(self.folder / 'drivers.log').read_text()[-3000:]}")
            self.check()

    def check(self) -> None:
        time.sleep(0.1)
        if time.monotonic() > self.down_until:
            (self.folder / "down").unlink(missing_ok=True)
        with suppress(FileNotFoundError), self.runs.open("rb") as file:
            start = file.seek(max(0, self.read_to - 200))
            rows = b"".join(file.read().rpartition(b"\n")[:2])
            self.seen.update(TOKEN.findall(rows.decode(errors="replace")))
            self.read_to = start + len(rows)
        if self.driver and self.driver.poll() is not None:
            self.problems.append(f"a driver gave up:\n{(self.folder / 'drivers.log').read_text()[-1500:]}")
            self.start()

    def finish(self) -> dict[str, str]:
        """Stops the run, and resumes it with half a minute left. Returns the winner."""
        self.wait_for_rows()
        self.wait_for_rows()
        driver, self.driver = self.driver, None
        command = [sys.executable, "-m", "ramparils_hpc"]
        subprocess.run([*command, "stop", self.home / "run"], env=self.env, check=True)
        driver.wait(60)
        (self.folder / "down").unlink(missing_ok=True)
        budget = json.loads((self.store / "run/status.json").read_text())["elapsed"] + 30
        self.start("resume", "run", f"--set=tuner_timeout={budget}")
        driver, self.driver = self.driver, None
        if driver.wait(300):
            self.problems.append(f"the last driver failed:\n{(self.folder / 'drivers.log').read_text()[-1500:]}")
        time.sleep(5)
        self.check()
        return yaml.safe_load((self.store / "run/incumbent.yaml").read_text())

    def audit(self) -> str:
        winner, frames = self.finish(), load(self.store / "run")
        runs, calls = frames.runs, set((self.folder / "calls.log").read_text().split())
        tokens, recorded = runs.runhash.dropna(), set(TOKEN.findall(self.runs.read_text(errors="replace")))
        truth = 0.1 + 0.01 * (3 - frames.configs.set_index("config_id").astype(int)).sum(axis=1)
        solved = runs[runs.outcome == "solved"]
        dropped = json.loads((self.store / "run/status.json").read_text())["dropped_nodes"]
        sick = {path.name.partition("-")[2] for path in self.folder.glob("*-node*")}
        findings = {
            "recorded results lost": len(self.seen - recorded),
            "results counted twice": tokens.duplicated().sum(),
            "results that no call gave": len(set(tokens) - calls),
            "false crashes or timeouts": runs.outcome.isin(["crashed", "unsolved"]).sum(),
            "runtimes of a slow node or an edited solver": (solved.runtime > solved.config_id.map(truth) + 1e-6).sum(),
            "parameters off the optimum": sum(value != "3" for value in winner.values()),
            "sound nodes dropped": len(dropped.keys() - sick),
            "processes left": len(self.processes()),
            "jobs left": len(shell("squeue -h -p scavenge").splitlines()),
        }
        self.problems += [f"{n} {what}" for what, n in findings.items() if n]
        return (
            f"{len(calls)} calls reached their end: {len(tokens)} stand, {frames.voided.runhash.count()} were voided "
            f"and {frames.controls.runhash.count()} were controls. "
            f"{len(dropped)} of {len(sick)} sick nodes were dropped."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--filesystem", choices=["plain", "stale", "local-locks", "no-flock"], default="plain")
    parser.add_argument("--keep", type=Path, help="a folder for a copy of the run and its logs")
    parser.add_argument("--approach", default="focused")
    args = parser.parse_args()
    rng = random.Random(args.seed)
    faults = rng.choices(list(FAULTS), list(FAULTS.values()), k=args.faults)
    faults[25::100] = ["take_over"] * len(faults[25::100])
    with ExitStack() as stack:
        # Not under /tmp, which a driver that is not on a compute node refuses.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chaos-", dir=Path.home())))
        inner = stack.enter_context(ExitStack())
        stack.enter_context(slurm_sandbox(**QUICK, SANDBOX_GRACE="1", SANDBOX_NODES=str(NODES), SANDBOX_CPUS="4"))
        chaos = Chaos(folder, args.filesystem, args.approach, rng, inner)
        chaos.wait_for_rows()
        for number, fault in enumerate(faults, 1):
            getattr(chaos, fault)()
            time.sleep(rng.uniform(0, 1.5))
            chaos.check()
            print(f"{number} faults, {len(chaos.problems)} problems", end="\r", file=sys.stderr)
        print(f"{args.filesystem}: {dict(Counter(faults))}\n{chaos.audit()}")
        if args.keep:
            shutil.copytree(chaos.store, args.keep)
            shutil.copy(folder / "drivers.log", args.keep)
    sys.exit("\n".join(chaos.problems) or print("the optimum won, and nothing was lost, doubled, blamed or left"))


if __name__ == "__main__":
    main()
