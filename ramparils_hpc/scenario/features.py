"""The feature file: a row of numbers for each instance, in SMAC's format."""

from pathlib import Path

from ..errors import InputError
from .instances import locate
from .schema import Scenario
from .source import Source
from .tables import BLANKS, Table, of_instances, read_table

_MISSING = (*BLANKS, "-512")  # the last is how SATzilla's extractor marks one


def read_features(scenario: Scenario, source: Source, names: list[str]) -> Table:
    """The features of those of the named instances that have any.

    Classic scenario files often name a feature file that was not copied with them. There a fault is only noted.
    """
    if not scenario.feature_file:
        return {}
    path = locate(scenario.feature_file, Path(scenario.execdir or ""))
    try:
        features = of_instances(read_table(path, source.place("feature_file"), _MISSING), names)
        if not features:
            raise InputError(path, f"no row is for a training instance, such as {names[0]}. Put those in column 1.")
    except InputError as error:
        if not source.classic:
            raise
        source.notes.append(f"{error} Tuning goes on without features.")
        return {}
    if lacking := [name for name in names if name not in features]:
        source.notes.append(f"{path}: {len(lacking)} of the training instances have no row, such as {lacking[0]}.")
    return features
