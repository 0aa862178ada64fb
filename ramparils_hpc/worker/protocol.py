"""How a wrapper is called, and what its answer means."""

import math
import re
import shlex
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ..records import CRASHED, SOLVED, UNSOLVED, RunKey
from ..units import plain

SAT_WORDS = frozenset(["sat", "satisfiable", "countersatisfiable"])
UNSAT_WORDS = frozenset(["unsat", "unsatisfiable", "theorem", "contradictoryaxioms"])
SOLVED_WORDS = SAT_WORDS | UNSAT_WORDS | {"success", "ok", "solved", "optimal"}
UNSOLVED_WORDS = frozenset(["timeout", "resourceout", "gaveup", "memout", "unknown"])
CRASHED_WORDS = frozenset(["crashed", "crash", "error", "wrong", "wrong answer", "running", "killed", "abort", ""])
RESULT_FORM = "#%# RamParIls #%# <status>, <runtime>, <quality>"
_RESULT = re.compile(rb"^#%# RamParIls #%#(.*)", re.MULTILINE | re.IGNORECASE)


class Answer(NamedTuple):
    status: str = ""
    runtime: float = math.nan
    quality: float = math.nan
    runhash: str = ""


class Target(NamedTuple):
    """What a worker needs to know of the scenario."""

    algo: str
    execdir: str
    quality: bool
    solved_statuses: list[str]
    grace: float | None
    memory_limit: float | None

    def wall_limit(self, cutoff: float) -> float:
        return wall_limit(cutoff, self.grace)

    def arguments(self, key: RunKey, active: Mapping[str, str]) -> list[str]:
        words = [key.instance, plain(key.cutoff)]
        for pair in sorted(active.items()):
            words += _flag(*pair)
        return words

    def command_line(self, key: RunKey, active: Mapping[str, str]) -> str:
        """The call as a user would paste it into a shell."""
        seed = f"export RAMPARILS_SEED={key.seed}; " if key.seed >= 0 else ""
        return f"{seed}{self.algo} {shlex.join(self.arguments(key, active))}"

    def find_answer(self, lines: bytes) -> Answer | None:
        """The first valid result line."""
        for match in _RESULT.finditer(lines):
            fields = ["".join(filter(str.isprintable, f)).strip() for f in match[1].decode(errors="replace").split(",")]
            status, runtime, quality, runhash = [*fields, "", "", ""][:4]
            try:
                return Answer(status[:100], float(runtime), float(quality or "nan"), runhash[:100])
            except ValueError:
                continue
        return None

    def judge(self, answer: Answer, cutoff: float) -> tuple[str, str]:
        """The outcome, and for a crash its cause."""
        word = answer.status.lower()
        solved = word in SOLVED_WORDS or any(word == extra.lower() for extra in self.solved_statuses)
        if not solved and (word in CRASHED_WORDS or answer.status == "UNKNOWN"):
            return CRASHED, f"the wrapper reported '{answer.status}'"
        if not solved and word not in UNSOLVED_WORDS:
            return CRASHED, f"the status '{answer.status}' is unfamiliar; if it means solved, add it to solved_statuses"
        if answer.runtime < 0 or (math.isnan(answer.runtime) and not self.quality):
            return CRASHED, f"the runtime {answer.runtime} is not valid"
        if solved and self.quality and not math.isfinite(answer.quality):
            return CRASHED, f"the quality {answer.quality} is not valid"
        return SOLVED if solved and not answer.runtime > cutoff else UNSOLVED, ""


def wall_limit(cutoff: float, grace: float | None) -> float:
    """When a run is killed, unless it is short of CPU time."""
    return cutoff + (grace or 3 + cutoff / 4)


@lru_cache(maxsize=2**16)
def _flag(name: str, value: str) -> tuple[str, ...]:
    return (f"-{name}", *shlex.split(value))


@lru_cache(maxsize=4)
def plain_words(algo: str) -> tuple[str, ...] | None:
    """The words of shell text that needs no shell."""
    words = tuple(algo.split())
    return words if re.fullmatch(r"[\w@%+=:,./ -]+", algo) and "=" not in words[0] else None
