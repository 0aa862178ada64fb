"""A run that the search wants, as the pool is given it."""

from collections.abc import Sequence
from typing import NamedTuple

from .records import RunKey
from .space.model import Config


class Request(NamedTuple):
    """The run may be stopped once its runtime is past `cap`.

    An infinite cap lets it finish but has its progress reported. With None there are no such reports either.
    An anytime solver is also stopped if it misses its `pace`: the quality that is due by each time, negated if it is
    maximised.
    """

    key: RunKey
    config: Config
    cap: float | None
    purpose: str
    pace: Sequence[tuple[float, float]] = ()
