"""An ordinary solver, called without a wrapper: its command line, and what its exit code and output mean."""

import re
import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from ..records import RunKey
from ..units import plain
from .output import holds
from .status import SOLVED_WORDS, UNSOLVED_WORDS

PLACEHOLDER = re.compile(r"\{(\w+)\}")
ANSWER_CODES = {10: "SAT", 20: "UNSAT", 30: "OPTIMUM"}  # of the SAT, MaxSAT and ASP competitions
# Their answer lines, SMT-LIB's, and the SZS status of theorem provers.
_STANDARD_ANSWER = re.compile(
    r"^(?:(?:s +)?((?:UN)?SATISFIABLE|OPTIMUM FOUND|UNKNOWN|INDETERMINATE)|((?:un)?sat|unknown|timeout)|"
    r"[#% ]*SZS status +(\w+).*)[ \t]*$",
    re.MULTILINE,
)
# Long output is searched only where it holds one of these. Those who give up say so at its end.
_ANSWER_HINTS = (b"SATISFIABLE", b"OPTIMUM FOUND", b"SZS status", b"sat\n")
SHORT_OUTPUT = 2000
NO_ANSWER = (
    "it exited with status 0, as many solvers also do after an error or at a limit, and printed no standard answer. "
    "If exit status 0 always means solved, set `solved_exit_codes: [0]`. "
    "Otherwise set `answer_pattern` to pick the status word out of the output"
)
words = lru_cache(maxsize=2**16)(shlex.split)


def _fill(word: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), word)


class Command(NamedTuple):
    line: str
    param_format: str
    param_formats: dict[str, str | dict[str, str]]
    solved_exit_codes: list[int] | None
    quality_pattern: str | None
    answer_pattern: str | None

    def argv(self, key: RunKey, active: Mapping[str, str]) -> list[str]:
        """The command's words for one run. No shell sees them, so names and values stay text."""
        values = {"instance": key.instance, "cutoff": plain(key.cutoff), "seed": str(key.seed if key.seed >= 0 else 1)}
        flags = [flag for pair in sorted(active.items()) for flag in self._flags(*pair)]
        return [part for word in words(self.line) for part in (flags if word == "{params}" else [_fill(word, values)])]

    def _flags(self, name: str, value: str) -> Iterator[str]:
        form = self.param_formats.get(name, self.param_format)
        for word in words(form if isinstance(form, str) else form.get(value, self.param_format)):
            if word == "{value}":
                yield from words(value)
            else:
                yield _fill(word, {"name": name, "value": " ".join(words(value))})

    def scan(self, lines: bytes, found: dict[str, str], *, cut: bool = False) -> None:
        """Keeps the last match of each pattern in `found`, since anytime solvers print as they improve.

        With `cut`, the output may stop in mid-word, so a match that reaches its very end does not count.
        """
        for kind, pattern in (("quality", self.quality_pattern), ("answer", self.answer_pattern)):
            if pattern and holds(lines, _leading_text(pattern)):
                _keep_last(re.compile(pattern, re.MULTILINE), lines, found, kind, cut=cut)
        if not self.answer_pattern:
            hinted = any(holds(lines, hint) for hint in _ANSWER_HINTS)
            _keep_last(_STANDARD_ANSWER, lines if hinted else _last_lines(lines), found, "answer", cut=cut)

    def status(self, code: int, found: Mapping[str, str], *, quality: bool) -> tuple[str, str]:
        """The status word, or else why there is none."""
        answer, listed = found.get("answer", ""), self.solved_exit_codes
        gave_up = answer.lower() in UNSOLVED_WORDS
        answer = answer.lower() if answer == "UNKNOWN" else answer  # from a wrapper, the capitals mean a crash
        if self.answer_pattern:
            return answer, f"it exited with status {code}, and its output has no match for answer_pattern"
        if code in ANSWER_CODES and code in (listed or ANSWER_CODES):
            return ANSWER_CODES[code], ""
        if gave_up or (answer and not listed):
            return answer, ""
        if code in (listed or [0] * quality):
            return answer if answer.lower() in SOLVED_WORDS else "OK", ""
        if listed:
            return "", f"it exited with status {code}, which is not among solved_exit_codes"
        remedy = "If that means solved, list it in solved_exit_codes"
        return "", f"it exited with status {code} and printed no standard answer. {remedy}" if code else NO_ANSWER


@lru_cache(maxsize=4)
def _leading_text(pattern: str) -> bytes:
    """Text that every match of the regular expression holds. Empty if that is not plain to see."""
    outside = re.sub(r"\([^()\\\[]*\)", "", pattern)
    plain_start = re.match(r"\^?((?:[\w :=,#%<>/-](?![*?{]))*)", pattern, re.ASCII)
    return plain_start[1].encode() if plain_start and "|" not in outside and "(?" not in pattern else b""


def _last_lines(lines: bytes) -> bytes:
    return lines[lines.rfind(b"\n", 0, max(0, len(lines) - SHORT_OUTPUT)) + 1 :]


def _keep_last(pattern: re.Pattern[str], lines: bytes, found: dict[str, str], kind: str, *, cut: bool) -> None:
    """Keeps the pattern's last match. The last lines are searched first, which mostly spares searching the rest."""
    for part in (_last_lines(lines), lines) if len(lines) > SHORT_OUTPUT else (lines,):
        text = part.decode(errors="replace")
        if matches := [match for match in pattern.finditer(text) if not (cut and match.end() == len(text))]:
            last = matches[-1]
            found[kind] = "".join(filter(str.isprintable, last[last.lastindex or 0])).strip()[:100]
            return
