"""The status words of solvers and wrappers, in lower case, grouped by what they mean."""

SAT_WORDS = frozenset(["sat", "satisfiable", "countersatisfiable", "optimum", "optimum found"])
UNSAT_WORDS = frozenset(["unsat", "unsatisfiable", "theorem", "contradictoryaxioms"])
SOLVED_WORDS = SAT_WORDS | UNSAT_WORDS | {"success", "ok", "solved", "optimal"}
TIMEOUT_WORDS = frozenset(["timeout", "time limit", "stopped"])
_LIMITS = [*TIMEOUT_WORDS, "resourceout", "memout", "memoryout"]
UNSOLVED_WORDS = frozenset([*_LIMITS, "gaveup", "unknown", "indeterminate", "incomplete", "inappropriate"])
CRASHED_WORDS = frozenset(["crashed", "crash", "error", "wrong", "wrong answer", "running", "killed", "abort", ""])
_SATISFIABLE = dict.fromkeys(SAT_WORDS, True) | dict.fromkeys(UNSAT_WORDS, False)


def satisfiable(status: str) -> bool | None:
    """Whether the status says that the instance has a model. None if it says neither."""
    return _SATISFIABLE.get(status.lower())
