"""The failures that users see as a message and an exit status, never as a traceback."""

import os
from collections.abc import Iterable
lazy from difflib import get_close_matches

LISTED = 12


class TuningError(RuntimeError):
    """Tuning cannot go on."""

    exit_status = 1


class InputError(TuningError, ValueError):
    """Something that the user wrote is wrong. `place` is `file:line` where there is one."""

    exit_status = 2

    def __init__(self, place: object, problem: str) -> None:
        super().__init__(place, problem)

    def __str__(self) -> str:
        return "{}: {}".format(*self.args)


class Interrupted(TuningError):
    """A signal stopped the run, which can be resumed."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal
        self.exit_status = 128 + signal


class Superseded(TuningError):
    """Another driver owns the run directory now, and its workers."""

    def __str__(self) -> str:
        if not os.path.exists(os.path.join(self.args[0], "scenario.yaml")):
            return f"{self.args[0]} was deleted or moved while the run was using it. If it was moved, resume it there."
        return f"Another driver has taken over {self.args[0]}. This one ends."


def suggest(word: str, known: Iterable[str], reference: str = "") -> str:
    """The remedy for a word not among `known`: the nearest one, a short list, or the `reference` to a long one."""
    spellings = {option.lower(): option for option in known}
    if close := get_close_matches(word.lower()[:100], spellings, n=1):
        return f"Did you mean '{spellings[close[0]]}'?"
    options = list(spellings.values())
    if reference and len(options) > LISTED:
        return f"Remove it or correct it; {reference}"
    return f"Use one of: {', '.join(options[:LISTED])}{', ...' if options[LISTED:] else '.'}"
