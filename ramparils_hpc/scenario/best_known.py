"""The file of each instance's best known quality."""

import math
from pathlib import Path

from ..errors import InputError
from .instances import locate
from .schema import Scenario
from .source import Source
from .tables import of_instances, read_table


def read_best_known(scenario: Scenario, source: Source, names: list[str]) -> dict[str, float]:
    """All rows of the file, since `test --instances` may bring other instances than the named ones."""
    if not scenario.best_known_file:
        return {}
    path = locate(scenario.best_known_file, Path(scenario.execdir or ""))
    table = read_table(path, source.place("best_known_file"), spaced=True)
    if any(not math.isnan(value) for row in table.values() for value in row[1:]):
        raise InputError(path, "a row has several numbers. Keep only the instance and its best known quality.")
    known = {name: row[0] for name, row in table.items() if not math.isnan(row[0])}
    if not (found := of_instances(known, names)):
        raise InputError(path, f"no row is for an instance such as {names[0]}. Write lines of `INSTANCE QUALITY`.")
    if lacking := [name for name in names if name not in found]:
        instead = "There the best that a run finds stands in."
        source.notes.append(f"{path}: {len(lacking)} of the instances have no row, such as {lacking[0]}. {instead}")
    return known
