"""The phases of iterative deepening. Without it there is one."""

import math
from typing import NamedTuple

from ..scenario.schema import Scenario

MAX_PHASES = 200


class Phase(NamedTuple):
    n: int
    cutoff: float
    deadline: float  # as a share of the budget, from the start of the first phase


def schedule(scenario: Scenario, n: int) -> list[Phase]:
    full, steps, lambda_c = scenario.cutoff_time, 0, scenario.lambda_c if scenario.has_cutoff else 1
    if scenario.iterative_deepening:
        size, factor = (n, scenario.lambda_n) if scenario.lambda_n < 1 else (full, lambda_c)
        steps = max(0, _ceil(math.log(size) / math.log(1 / factor))) if factor < 1 else 0
    return [
        Phase(
            max(1, _ceil(n * scenario.lambda_n**k)),
            min(full, float(max(1, _ceil(full * lambda_c**k)))),
            scenario.lambda_t**k,
        )
        for k in range(min(steps, MAX_PHASES - 1), -1, -1)
    ]


def _ceil(number: float) -> int:
    """Rounds up, but not for a floating-point error: log(8) / log(2) must give 3, and not 4."""
    return math.ceil(round(number, 9))
