"""An ordinary solver, called without a wrapper: its command line, and what its exit code and output mean."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from ..records import RunKey
from ..units import plain

PLACEHOLDER = re.compile(r"\{(\w+)\}")
SAT_COMPETITION = {10: "SAT", 20: "UNSAT"}
_GAVE_UP = re.compile(r"^(s UNKNOWN|INDETERMINATE)\s*$", re.MULTILINE)
words = lru_cache(maxsize=2**16)(shlex.split)


def _fill(word: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), word)


class Command(NamedTuple):
    line: str
    param_format: str
    param_formats: dict[str, str | dict[str, str]]
    solved_exit_codes: list[int]
    quality_pattern: str | None
    answer_pattern: str | None

    def argv(self, key: RunKey, active: Mapping[str, str]) -> list[str]:
        """No shell sees it, so names and values stay text."""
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

    def scan(self, lines: bytes, found: dict[str, str]) -> None:
        """Keeps the last match of each pattern, since anytime solvers print as they improve."""
        text = lines.decode(errors="replace")
        for kind, pattern in (("quality", self.quality_pattern), ("answer", self.answer_pattern)):
            for match in re.finditer(pattern, text, re.MULTILINE) if pattern else ():
                found[kind] = "".join(filter(str.isprintable, match[match.lastindex or 0])).strip()[:100]
        if _GAVE_UP.search(text):
            found["gave up"] = "unknown"

    def status(self, code: int, found: Mapping[str, str]) -> tuple[str, str]:
        """The status word, or else why there is none."""
        if code == 0 and "gave up" in found:
            return found["gave up"], ""
        if code not in self.solved_exit_codes:
            return "", f"it exited with status {code}, which is not among solved_exit_codes"
        if self.answer_pattern:
            return found.get("answer", ""), "its output has no match for answer_pattern"
        return SAT_COMPETITION.get(code, "OK"), ""


def to_number(text: object) -> float:
    try:
        return float(str(text))
    except ValueError:
        return math.nan
