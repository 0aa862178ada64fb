"""What a wrapper dialect consists of."""

import re
from collections.abc import Callable
from typing import NamedTuple


class Call(NamedTuple):
    """What a wrapper may be told, as text."""

    instance: str
    info: str  # what follows the instance on its line in the list
    cutoff: str
    cutoff_length: str
    seed: str


class Fields(NamedTuple):
    """The parts of a result line, as yet unchecked."""

    status: object
    runtime: object
    quality: object
    runhash: object = ""


class Dialect(NamedTuple):
    arguments: Callable[[Call], list[str]]  # those that come before the parameters
    result_form: str  # for messages
    result_line: re.Pattern[bytes]
    hints: tuple[bytes, ...]  # each result line holds one of these, so output that holds none is not searched
    fields: Callable[[re.Match[bytes]], Fields]  # raises ValueError or TypeError for a line that is not valid
    passes_seed: bool = True  # otherwise the wrapper finds it in RAMPARILS_SEED
    has_columns: bool = True  # in its instance lists: `[seed] name [information]`
