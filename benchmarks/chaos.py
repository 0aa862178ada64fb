"""Injects seeded faults into a run on a sandbox Slurm, then checks it against the wrapper's own log of calls.

It needs root, for the namespaces in which processes see another host name or another view of the filesystem.
"""

import argparse
import json
import os
import random
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from processes import marked
from sandbox import QUICK, SCRIPT, slurm_sandbox

from ramparils_hpc import load

# Each call has a token of its own, which it logs and then reports as its runhash.
WRAPPER = """
read token < /proc/sys/kernel/random/uuid
time=0.$(( 100 + $(echo "$*" | cksum | cut -d' ' -f1) % 400 ))
sleep $time || { echo "#%# RamParIls #%# CRASHED, 0, 0"; exit; }
echo $token >> $CHAOS/calls.log
echo "#%# RamParIls #%# OK, $time, 0, $token"
"""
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
}


def shell(command: str) -> str:
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=False).stdout


class Chaos:
    def __init__(self, folder: Path, filesystem: str, rng: random.Random, stack: ExitStack) -> None:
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
        (self.store / "params.txt").write_text("".join(f"p{n} {{0, 1, 2, 3}} [0]\n" for n in range(12)))
        slurm = {"workers": 4, "slots": 4, "partition": "scavenge", "python": self.python(self.views[-1])}
        keys = {"algo": "bash wrapper.sh", "paramfile": "params.txt", "instances": list("abcdefgh"), "slurm": slurm}
        (self.store / "s.yaml").write_text(json.dumps(keys | {"cutoff_time": 5, "tuner_timeout": "1d"}))
        self.seen, self.problems, self.host = b"", [], "true"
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
        self.worker()
        shell("sbatch -p urgent -w node1 --exclusive -o /dev/null --wrap true")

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
        with suppress(FileNotFoundError):
            rows = (self.store / "run/runs.csv").read_bytes()
            if not rows.startswith(self.seen):
                self.problems.append("a recorded row was lost or changed")
            self.seen = rows[: rows.rfind(b"\n") + 1]
        if self.driver and self.driver.poll() is not None:
            self.problems.append(f"a driver gave up:\n{(self.folder / 'drivers.log').read_text()[-1500:]}")
            self.start()

    def audit(self) -> str:
        self.wait_for_rows()
        self.wait_for_rows()
        driver, self.driver = self.driver, None
        subprocess.run([sys.executable, "-m", "ramparils_hpc", "stop", self.home / "run"], env=self.env, check=True)
        driver.wait(60)
        time.sleep(5)
        self.check()
        runs, calls = load(self.store / "run").runs, set((self.folder / "calls.log").read_text().split())
        tokens = runs.runhash.dropna()
        findings = {
            "results counted twice": tokens.duplicated().sum(),
            "results that no call gave": len(set(tokens) - calls),
            "false crashes or timeouts": runs.outcome.isin(["crashed", "unsolved"]).sum(),
            "processes left": len(self.processes()),
            "jobs left": len(shell("squeue -h -p scavenge").splitlines()),
        }
        self.problems += [f"{n} {what}" for what, n in findings.items() if n]
        return f"{len(tokens)} results recorded of {len(calls)} calls that reached their end"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--filesystem", choices=["plain", "stale", "local-locks", "no-flock"], default="plain")
    args = parser.parse_args()
    rng = random.Random(args.seed)
    faults = rng.choices(list(FAULTS), list(FAULTS.values()), k=args.faults)
    faults[25::100] = ["take_over"] * len(faults[25::100])
    with ExitStack() as stack:
        # Not under /tmp, which a driver that is not on a compute node refuses.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chaos-", dir=Path.home())))
        inner = stack.enter_context(ExitStack())
        stack.enter_context(slurm_sandbox(**QUICK, SANDBOX_GRACE="1"))
        chaos = Chaos(folder, args.filesystem, rng, inner)
        chaos.wait_for_rows()
        for fault in faults:
            getattr(chaos, fault)()
            time.sleep(rng.uniform(0, 1.5))
            chaos.check()
        print(f"{args.filesystem}: {dict(Counter(faults))}\n{chaos.audit()}")
    sys.exit("\n".join(chaos.problems) or print("nothing lost, counted twice, falsely crashed or left over"))


if __name__ == "__main__":
    main()
