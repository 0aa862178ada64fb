"""Reads where each search of a run has got to."""

from pathlib import Path

from ..errors import InputError
from ..scenario.problem import Problem
from ..search.state import State
from ..search.tuner import approach_of
from ..store import checkpoint


def last_states(problem: Problem, folder: Path) -> tuple[float, dict[int, State]]:
    """The clock at the last step, and the last state of each search, in their order."""
    rows, kind = checkpoint.last_state_rows(folder), approach_of(problem.scenario).state_type
    try:
        states = sorted((kind.from_row(row, problem.space) for row in rows), key=lambda state: state.repeat)
        return max((float(row["elapsed"]) for row in rows), default=0.0), {state.repeat: state for state in states}
    except ValueError, KeyError, TypeError, AttributeError:
        remedy = "If the file was edited, restore it; otherwise delete that line."
        raise InputError(folder / checkpoint.STATE, f"one of the last rows is damaged. {remedy}") from None
