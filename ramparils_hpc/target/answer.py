"""What a solver says of its run."""

import math
from typing import NamedTuple

from .curve import Curve

NO_BOUND = -1e30  # solvers print a quality of this size to mean that they have none


class Answer(NamedTuple):
    status: str = ""
    runtime: float = math.nan
    quality: float = math.nan
    runhash: str = ""
    curve: Curve = ()


def to_number(text: object) -> float:
    """The number that the text spells, else NaN."""
    try:
        return float(str(text))
    except ValueError:
        return math.nan
