"""What a tuning run returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from ..display import wording
from ..display.journal import Journal
from ..display.summary import summary
from ..driver.loop import Driver
from ..store.status import Snapshot
from . import evaluations

if TYPE_CHECKING:
    from ..analysis.verdict import Verdict


@dataclass(frozen=True)
class Result:
    config: dict[str, str]  # the active parameters
    values: dict[str, str]  # all parameters
    config_id: str
    score: float | None  # on the first `n_runs` training runs
    n_runs: int
    summary: str
    out_dir: Path | None
    test: "Verdict | None" = None


def as_yaml(values: Mapping[str, str]) -> str:
    """The configuration as YAML.

    Every value is quoted, so that no reader takes `off` or `1e-8` for anything but text.
    """
    document = yaml.MappingNode("tag:yaml.org,2002:map", [])
    for name, value in sorted(values.items()):
        text = "tag:yaml.org,2002:str"
        document.value.append((yaml.ScalarNode(text, name), yaml.ScalarNode(text, value, style="'")))
    return str(yaml.serialize(document, allow_unicode=True, width=2**30))


def conclude(driver: Driver, journal: Journal, now: Snapshot, out_dir: Path) -> Result:
    best = driver.tuner.incumbent
    test = evaluations.verdict(driver, now.core_hours)
    text = summary(driver.tuner, journal, now) + (f"\n\n{wording.aligned(test.rows())}" if test else "")
    return Result(dict(best.active), dict(best.values), best.id, now.score, now.n_runs, text, out_dir, test)
