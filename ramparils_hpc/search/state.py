"""What a search saves in order to go on after a kill, and the events that it reports."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

from ..space.model import Config, Space

# The stages of a tuning run. BROKEN means that the solver has never worked.
SEARCH, CONFIRM, DONE, BROKEN = "search", "confirm", "done", "broken"


class Finalist(NamedTuple):
    config: Config
    lost_on: int  # a former incumbent that lost a comparison on 40 runs can only win again on 40 or more
    picked_on: int = (
        0  # the length of the prefix on which the search had run it, and so may have picked it for its luck
    )


Finalists = tuple[Finalist, ...]


@dataclass(frozen=True, kw_only=True)
class State:
    """A row of state.csv. After a resume, the approach starts again with the last one that it committed.

    An approach that has more to save subclasses this. Fields may be numbers, text, truth values and configurations.
    """

    repeat: int = 0  # which search this is
    step: int = 0  # counts the commits
    stage: str = SEARCH
    budget: str = ""  # the limits under which the stage began; if they have changed, the search is reopened
    exhausted: bool = False  # every configuration has been tried
    phase: int = 0  # of iterative deepening
    fidelity: int = 0  # the runs on which the incumbent is scored; 0 until the phase has begun
    evals: int = 0  # comparisons that a Judge has begun
    capped: int = 0  # and those that it has cut short
    noise: float = 0.0  # the relative spread of a solver that was declared deterministic and is not
    rematch: bool = False  # results were voided, so the latest incumbents have to meet again
    incumbent: Config
    finalists: Finalists = ()  # from the final race on

    @classmethod
    def first(cls, start: Config, repeat: int) -> Self:
        configs: dict[str, Any] = {field.name: start for field in fields(cls) if field.type is Config}
        return cls(repeat=repeat, **configs)

    def with_incumbent(self, config: Config) -> Self:
        return replace(self, incumbent=config)

    def centred(self) -> Self:
        """The state from which the approach goes on around the incumbent, once that was chosen without it."""
        return self

    def at_start_of_phase(self) -> Self:
        return replace(self.centred(), fidelity=0)

    def counts(self) -> dict[str, int]:
        """The rounds of an approach that has any, and how many were gated."""
        return {}

    def to_row(self, space: Space) -> dict[str, object]:
        """A configuration is stored as its changes from the default, inactive ones included."""

        def changes(config: Config) -> dict[str, str]:
            return dict(sorted(config.values.items() - space.default.values.items()))

        def cell(value: object) -> object:
            if isinstance(value, tuple):
                return json.dumps([[changes(config), *counts] for config, *counts in value])
            return json.dumps(changes(value)) if isinstance(value, Config) else value

        return {field.name: cell(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_row(cls, row: Mapping[str, str], space: Space) -> Self:
        """A column that the row lacks has its default. A damaged row raises ValueError, TypeError or AttributeError."""
        readers: dict[Any, Any] = {
            Config: lambda cell: space.config(json.loads(cell)),
            Finalists: lambda cell: tuple(Finalist(space.config(values), *ns) for values, *ns in json.loads(cell)),
            bool: lambda cell: cell.lower() == "true",
        }
        stored = [field for field in fields(cls) if row.get(field.name, "") != ""]
        return cls(**{field.name: readers.get(field.type, field.type)(row[field.name]) for field in stored})


class NewIncumbent(NamedTuple):
    """A configuration became the incumbent, with this score, as users see it, on this many runs."""

    config: Config
    score: float
    n_runs: int


class Score(NamedTuple):
    """A score on n runs, for the log. It is a bound unless all of them have finished."""

    value: float
    finished: int
    n: int
    higher_is_better: bool = False

    def __str__(self) -> str:
        if self.finished == self.n:
            return f"{self.value:.6f}"
        return f"{'<' if self.higher_is_better else '>'}{self.value:.6f} ({self.finished}/{self.n})"


class Event(NamedTuple):
    """Something worth a line in the log. `display/journal.py` has the kinds, and ignores any other."""

    kind: str
    facts: dict[str, Any]
