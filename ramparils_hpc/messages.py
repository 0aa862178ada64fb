"""The messages between a driver and a worker. In a mailbox each is a JSON list: its kind, then its fields in order."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .records import Run, RunKey
from .target.curve import Curve
from .target.identity import Identity
from .target.target import Target


class Node(NamedTuple):
    """Where a worker is."""

    host: str
    job_id: str
    cpu_model: str
    slots: int


# From the driver to a worker.


class Greeting(NamedTuple):
    """The first line of an inbox. A new driver replaces the whole file."""

    token: str  # tells this driver from earlier ones
    target: Target
    orphan_exit: float  # seconds of the driver's silence after which the worker leaves


class StartRun(NamedTuple):
    key: RunKey
    cap: float | None
    purpose: str
    alone: bool  # no other run may be in progress beside it
    info: str
    changes: dict[str, str | None]  # to the parameters of the previous run; None makes one inactive
    pace: Curve = ()


class StartControl(NamedTuple):
    """A control run, which goes ahead of the runs that are waiting."""

    key: RunKey
    patience: float  # seconds of wall time after which it is stopped
    info: str
    active: dict[str, str]


class Cancel(NamedTuple):
    key: RunKey


class Recall(NamedTuple):
    """Asks for the run back, unless it has started."""

    key: RunKey


class Quit(NamedTuple):
    """Stop all runs, and leave."""


class Beat(NamedTuple):
    """A sign of life, in either direction. The driver's says how often the worker should read its inbox."""

    interval: float = 0.0


# From a worker to the driver.


class Hello(NamedTuple):
    """The answer to a greeting."""

    token: str
    node: Node
    keys: list[RunKey]  # of the runs that are in progress for an earlier driver


class SolverSeen(NamedTuple):
    """Sent after the hello, and whenever one of the solver's files has changed."""

    files: Identity


class Done(NamedTuple):
    run: Run
    cause: str  # of a crash


class Crowded(NamedTuple):
    """The run was killed, perhaps for the memory that its neighbours took. It is to be run again alone."""

    run: Run


class Returned(NamedTuple):
    """The run has no result, and is to be run again."""

    key: RunKey
    purpose: str = ""


class LowerBound(NamedTuple):
    """The run is still going, and its runtime will be at least this."""

    key: RunKey
    runtime: float


class Closing(NamedTuple):
    """The worker takes no more runs."""


class Bye(NamedTuple):
    reason: str


class Died(NamedTuple):
    """Written by the worker's guardian process."""

    cause: str


class Gone(NamedTuple):
    """Never written: the driver's end of the mailbox says this when the file has disappeared."""

    reason: str


ToWorker = Greeting | StartRun | StartControl | Cancel | Recall | Quit | Beat
ToDriver = Hello | SolverSeen | Done | Crowded | Returned | LowerBound | Closing | Bye | Died | Gone | Beat
Message = ToWorker | ToDriver

# A new driver reads what the workers of an earlier release have left, so these words must stay.
_KINDS: dict[str, Any] = {
    "driver": Greeting,
    "run": StartRun,
    "control": StartControl,
    "cancel": Cancel,
    "recall": Recall,
    "quit": Quit,
    "beat": Beat,
    "hello": Hello,
    "solver": SolverSeen,
    "done": Done,
    "crowded": Crowded,
    "returned": Returned,
    "progress": LowerBound,
    "closing": Closing,
    "bye": Bye,
    "died": Died,
}
_WORDS = {kind: word for word, kind in _KINDS.items()}
_NESTED: dict[str, Callable[[Any], Any]] = {
    "key": RunKey._make,
    "keys": lambda keys: list(map(RunKey._make, keys)),
    "run": lambda fields: Run(*fields),
    "node": Node._make,
    "target": Target.from_json,
}
_READERS = {kind: [(at, _NESTED[name]) for at, name in enumerate(kind._fields) if name in _NESTED] for kind in _WORDS}


def to_json(message: Message) -> list[Any]:
    return [_WORDS[type(message)], *message]


def from_json(stored: list[Any]) -> Any:
    word, *fields = stored
    kind = _KINDS[word]
    for at, read in _READERS[kind]:
        fields[at] = read(fields[at])
    return kind(*fields)
