"""A run that the search wants, as the pool is given it."""

from typing import NamedTuple

from .records import RunKey
from .space.model import Config


class Request(NamedTuple):
    """The run may be stopped once its runtime is past `cap`.

    An infinite cap lets it finish but has its progress reported. With None there are no such reports either.
    """

    key: RunKey
    config: Config
    cap: float | None
    purpose: str
