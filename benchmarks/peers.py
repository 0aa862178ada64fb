"""Other configurators behind one interface: `PEERS[name](problem, seed)` returns the tuner's final configuration.

Each starts from the default, plans for `problem.budget` solver seconds and minimises the mean runtime, with a timeout
counted as `problem.penalty` cutoffs (PAR-k). Runs are made one at a time, and thinking is free. A peer may miss the
budget either way, so `problem.spent` says what it used. A peer that will not start on the budget raises `Refused`,
and one that crashes raises another exception.

They need irace 4.4 for the `Rscript` on PATH, and `pip install smac==2.4.1 crace==1.4.0 optuna scipy`.
"""

import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

Config = dict[str, str]
HERE = Path(__file__).resolve().parent


class Refused(Exception):
    """The tuner will not start on so small a budget. The message is its own."""


@dataclass
class Problem:
    domains: dict[str, list[str]]  # parents first, and numbers in order
    default: Config
    parents: dict[str, tuple[str, list[str]]]
    instances: Sequence
    cutoff: float
    run: Callable[..., float]  # (active configuration, instance, time limit) -> runtime
    budget: float  # solver seconds
    spent: float = 0.0
    penalty: int = 1  # a timeout costs this many cutoffs
    features: Sequence[Sequence[float]] | None = None  # a row for each entry of `instances`; only SMAC uses them
    ordered: Collection[str] | None = None  # the ordinal parameters; None guesses them from their values

    def charge(self, config: Config, instance: int, limit: float | None = None) -> float:
        """Run on the instance of that index, and count the time against the budget."""
        limit = min(limit or self.cutoff, self.cutoff)
        seconds = float(min(self.run(config, self.instances[instance], limit), limit))
        self.spent += seconds
        return seconds

    def cost(self, seconds: float) -> float:
        """The PAR-k cost of a run that was allowed the whole cutoff."""
        return self.penalty * self.cutoff if seconds >= self.cutoff else seconds

    def active(self, choose: Callable[[str], str]) -> Config:
        """The configuration of `choose(name)`, which is asked about active parameters only."""
        config: Config = {}
        for name in self.domains:
            parent, allowed = self.parents.get(name, (None, []))
            if parent is None or config.get(parent) in allowed:
                config[name] = choose(name)
        return config

    def ordinal(self, name: str) -> bool:
        if self.ordered is not None:
            return name in self.ordered and len(self.domains[name]) > 1
        values = self.domains[name]
        return len(values) > 2 and all(value.lstrip("-").replace(".", "").isdigit() for value in values)


def _write_space(problem: Problem, folder: Path) -> None:
    """Write parameters.txt and default.txt in irace's format, which crace reads too.

    Parameter N is named xN, so that nothing needs escaping. Its Kth value is vK, or the integer K if it is ordinal.
    Their own ordinal type is faulty: irace 4.4.1 can leave an active one without a value, and crace 1.4.0 crashes.
    """
    alias = {name: f"x{n}" for n, name in enumerate(problem.domains)}

    def words(name: str, values: list[str], quote: str = "") -> str:
        prefix = "" if problem.ordinal(name) else "v"
        return ",".join(f"{quote}{prefix}{problem.domains[name].index(value)}{quote}" for value in values)

    lines = []
    for name, values in problem.domains.items():
        domain = f"i (0,{len(values) - 1})" if problem.ordinal(name) else f"c ({words(name, values)})"
        lines.append(f'{alias[name]} "{alias[name]}=" {domain}')
        if name in problem.parents:
            parent, allowed = problem.parents[name]
            quoted = words(parent, allowed, '"')  # crace's conditions compare even integers as text
            lines[-1] += f" | {alias[parent]} %in% c({quoted})"
    start = problem.active(problem.default.get)
    row = [words(name, [start[name]]) if name in start else "NA" for name in alias]
    (folder / "parameters.txt").write_text("\n".join(lines) + "\n")
    (folder / "default.txt").write_text(f"{' '.join(alias.values())}\n{' '.join(row)}\n")


def _serve(command: list[str | Path], problem: Problem, seed: int) -> Config:
    """Start a tuner as `command INSTANCES CUTOFF PENALTY BUDGET SEED`, and make the runs that it asks for.

    It prints `run INSTANCE LIMIT xN=VALUE...` and reads the runtime from its stdin, so no run costs a process.
    It ends with `best xN=VALUE...` or `refused MESSAGE`.
    """

    def decode(words: list[str]) -> Config:
        levels = dict(word.replace("=v", "=").split("=") for word in words)
        keys = {name: f"x{n}" for n, name in enumerate(problem.domains)}
        return problem.active(lambda name: problem.domains[name][int(levels[keys[name]])])

    numbers = len(problem.instances), problem.cutoff, problem.penalty, problem.budget, seed + 1  # crace rejects seed 0
    call, best, refusal = [*command, *map(str, numbers)], None, None
    with tempfile.TemporaryDirectory() as folder, Path(folder, "stderr.txt").open("w+") as errors:
        _write_space(problem, Path(folder))
        pipe = subprocess.PIPE
        with subprocess.Popen(call, cwd=folder, stdin=pipe, stdout=pipe, stderr=errors, text=True) as child:
            for line in child.stdout:
                match line.split():
                    case ["run", instance, limit, *words]:
                        print(problem.charge(decode(words), int(instance), float(limit)), file=child.stdin, flush=True)
                    case ["best", *words]:
                        best = decode(words)
                    case ["refused", *words]:
                        refusal = " ".join(words)
        if refusal is not None:
            raise Refused(refusal)
        if child.returncode or best is None:
            errors.seek(0)
            raise RuntimeError(f"{command[-1]} failed with status {child.returncode}:\n{errors.read()[-3000:]}")
    return best


def irace(problem: Problem, seed: int) -> Config:
    """Elitist irace with adaptive capping; see irace.R."""
    return _serve(["Rscript", HERE / "irace.R"], problem, seed)


def crace(problem: Problem, seed: int) -> Config:
    """Sequential crace with adaptive capping; see peer_crace.py."""
    return _serve([sys.executable, HERE / "peer_crace.py"], problem, seed)


def smac(problem: Problem, seed: int, capped: str = "cutoff") -> Config:
    """SMAC3's AlgorithmConfigurationFacade with adaptive capping and instance features; see peer_smac.py."""
    from peer_smac import tune

    return tune(problem, seed, capped)


def optuna(problem: Problem, seed: int) -> Config:
    """TPE with WilcoxonPruner, as Optuna advises: shuffled instances, and a pruned trial returns its mean so far.

    The trial that the end of the budget interrupts is dropped. If that is the first, the answer is the default.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    domains, rng, count = problem.domains, random.Random(seed), len(problem.instances)
    best = problem.active(problem.default.get)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed), pruner=optuna.pruners.WilcoxonPruner())
    study.enqueue_trial({name: domains[name].index(value) for name, value in best.items()})

    def suggest(name: str) -> str:
        size = len(domains[name])
        if problem.ordinal(name):
            return domains[name][trial.suggest_int(name, 0, size - 1)]
        return domains[name][trial.suggest_categorical(name, range(size))]

    while True:
        trial, costs = study.ask(), []
        config = problem.active(suggest)
        for instance in rng.sample(range(count), count):
            if problem.spent >= problem.budget:
                return best
            costs.append(problem.cost(problem.charge(config, instance)))
            trial.report(costs[-1], instance)
            if trial.should_prune():
                break
        study.tell(trial, fmean(costs))
        if study.best_trial.number == trial.number:
            best = config


PEERS = {peer.__name__: peer for peer in (irace, smac, crace, optuna)}
PEERS |= {f"smac-{rule}": partial(smac, capped=rule) for rule in ("cap", "timeout")}
