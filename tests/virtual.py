"""Tuning runs in virtual time, for tests of the search."""

import re
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

import pandas as pd
from hypothesis import strategies as st
from simulation import simulate

from ramparils_hpc.history.answers import Jury
from ramparils_hpc.history.comparison import Comparison
from ramparils_hpc.history.objective import Objective
from ramparils_hpc.history.order import PairOrder
from ramparils_hpc.history.runhistory import RunHistory
from ramparils_hpc.records import InstanceSeed, Run
from ramparils_hpc.scenario.schema import Scenario
from ramparils_hpc.search.budget import Budget
from ramparils_hpc.search.deepening import schedule
from ramparils_hpc.search.ils.state import IlsState
from ramparils_hpc.search.search import Search, Setting, at_once
from ramparils_hpc.space.parse import parse_space
from ramparils_hpc.target.answer import Answer

GRID = "".join(f"{name} {{0, 1, 2, 3}} [0]\n" for name in "pqrstu")


class Tuned:
    """`solver(active, instance number)` gives a runtime, or the fields of an answer.

    Unless told otherwise it runs `focused`, and the ILS meets the instances in the order of their numbers.
    """

    def __init__(self, params, solver, n=4, *, slots=4, folder=None, watch=lambda driver: None, cluster=(), **keys):
        self.calls = []

        def answer(active, key):
            self.calls.append((dict(active), key))
            reply = solver(active, int(key.instance))
            return Answer(*reply) if isinstance(reply, tuple) else Answer("ok", reply, 1.0)

        def guarded(driver):
            """A search that spins must fail its test, and not hang it."""
            turns[driver.ledger.runs] += 1
            assert turns[driver.ledger.runs] < 20_000
            watch(driver)

        turns = Counter()
        budget = {} if keys.keys() & {"max_runs", "cpu_budget"} else {"tuner_timeout": 300}
        keys = {"instances": [str(i) for i in range(n)], "cutoff_time": 50, "approach": "focused"} | budget | keys
        keys.setdefault("instance_shuffle", keys["approach"] == "racing")
        with tempfile.TemporaryDirectory() as scratch:
            place = folder or Path(scratch)
            self.driver = simulate(place, params, answer, keys, guarded, slots=slots, **dict(cluster))
            self.log = (place / "run.log").read_text()
            self.runs, self.states, self.trajectory = (
                pd.read_csv(place / f"{name}.csv") for name in ("runs", "state", "trajectory")
            )
            self.voided, self.controls = (pd.read_csv(place / f"{name}.csv") for name in ("voided", "controls"))
        gone = self.runs.set_index(["worker", "offset"]).index.isin(self.voided.set_index(["worker", "offset"]).index)
        self.standing = self.runs[~gone]
        self.search = self.driver.search
        self.best = self.search.state.incumbent.active

    def lines(self, pattern):
        return re.findall(rf"^\[ *[\d.]+s\] {pattern}$", self.log, re.MULTILINE)


def scenario(**keys):
    return Scenario.model_validate({"algo": "true", "paramfile": "-", "cutoff_time": 100, "max_runs": 999} | keys)


def run(config_id, instance, runtime, outcome="solved", cutoff=100):
    return Run(config_id, str(instance), -1, cutoff, "ok", outcome, runtime, False, 0, "", runtime, 0, "search")


def history_of(keys, space=None):
    space = space or parse_space("x {0} [0]", "-")
    return RunHistory(Objective.of(keys), Jury(space, space.default, {}, lambda _: {}))


def comparison(n, cutoff=100, **keys):
    """An empty history, and a comparison over it on n instances."""
    history = history_of(scenario(**keys))
    return history, Comparison(history, PairOrder([InstanceSeed(str(i)) for i in range(n)]), cutoff)


def search_of(space, n, **keys):
    """A search by itself, with no tuner, at the full fidelity of n instances."""
    keys = scenario(**keys)
    order, start = PairOrder([InstanceSeed(str(i)) for i in range(n)]), space.default
    setting = Setting(keys, space, start, history_of(keys, space), order, schedule(keys, n), Budget(keys), at_once)
    search = Search(setting, IlsState.first(start, 0))
    search.commit(fidelity=n)
    return search


def rough(seed=0, scale=1.0):
    """Runtimes with no structure at all, so that local optima abound."""
    return lambda active, i: scale * Random(f"{seed}{sorted(active.items())}{i}").lognormvariate(0, 0.7)


def table(**costs):
    """The parameter file and solver for one parameter whose values have the given costs per instance."""
    return f"x {{{', '.join(costs)}}} [{next(iter(costs))}]", lambda active, i: costs[active["x"]][i]


@st.composite
def spaces(draw):
    """A parameter file, with the domains, conditions and forbidden clauses that it states. The default is all 0."""
    domains = {f"p{k}": "0123"[: draw(st.integers(1, 4))] for k in range(draw(st.integers(1, 5)))}
    names = list(domains)
    conditions = [
        (child, parent, draw(st.sets(st.sampled_from(domains[parent]), min_size=1)))
        for k, child in enumerate(names[1:], 1)
        for parent in draw(st.lists(st.sampled_from(names[:k]), max_size=2))
    ]
    clauses = [
        {name: draw(st.sampled_from(domains[name])) for name in draw(st.sets(st.sampled_from(names), min_size=1))}
        for _ in range(draw(st.integers(0, 3)))
    ]
    clauses = [dict(sorted(clause.items())) for clause in clauses if set(clause.values()) != {"0"}]
    lines = [f"{name} {{{', '.join(values)}}} [0]" for name, values in domains.items()]
    lines += [f"{child} | {parent} in {{{', '.join(sorted(values))}}}" for child, parent, values in conditions]
    lines += ["{" + ", ".join(map("=".join, clause.items())) + "}" for clause in clauses]
    return "\n".join(draw(st.permutations(lines))), domains, conditions, clauses


def active_part(values, conditions):
    active = {}
    for name, value in sorted(values.items()):
        if all(active.get(parent) in allowed for child, parent, allowed in conditions if child == name):
            active[name] = value
    return active


def is_forbidden(active, clauses):
    return any(clause.items() <= active.items() for clause in clauses)


RESCUE = "speed {a, b, c} [a]\nrescue {off, on} [off]\njunk {x, y, z} [x]\nvain real [0, 1] [0.5]"


def rescued(active, i):
    """The switch costs a tenth, and without it every eighth instance times out."""
    runtime = (1 + i * 37 % 11 / 2) * {"a": 1, "b": 0.5, "c": 2}[active["speed"]]
    return 1.1 * runtime if active["rescue"] == "on" else runtime if i % 8 else 1e4
