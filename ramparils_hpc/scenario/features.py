"""The feature file: a row of numbers for each instance, in SMAC's format."""

import csv
import math
import os
from collections import Counter
from pathlib import Path

from ..errors import InputError
from ..textfile import read_text
from .instances import MAX_MEGABYTES, locate
from .schema import Scenario
from .source import Source

InstanceFeatures = dict[str, list[float]]
_MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "-512")  # the last is how SATzilla's extractor marks one


def read_features(scenario: Scenario, source: Source, names: list[str]) -> InstanceFeatures:
    """The features of those of the named instances that have any.

    Classic scenario files often name a feature file that was not copied with them. There a fault is only noted.
    """
    if not scenario.feature_file:
        return {}
    path = locate(scenario.feature_file, Path(scenario.execdir or ""))
    try:
        features = _of_instances(_read_table(path, source), names)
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


def _read_table(path: Path, source: Source) -> InstanceFeatures:
    lines = read_text(path, source.place("feature_file"), MAX_MEGABYTES).split("\n")
    rows = {number: line for number, line in enumerate(lines, 1) if line.strip(",;\t \xa0") and line[0] != "#"}
    first = next(iter(rows.values()), "")
    delimiter, table = max(",;\t", key=first.count), InstanceFeatures()
    width, marks = 0, {"."} if delimiter == "," else set()
    for number, line in rows.items():
        place = f"{path}:{number}"
        try:
            name, *cells = map(str.strip, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        except csv.Error as error:
            raise InputError(place, f"this is no row of a CSV file ({error}). Is it the right file?") from None
        is_header, width = not width, width or len(cells)
        if not cells or any(cells[width:]) or len(cells) < width:
            raise InputError(place, f"a row needs an instance and {width or 'some'} numbers, separated by commas.")
        try:
            values = [_number(cell) for cell in cells[:width]]
        except ValueError as error:
            if is_header:
                width -= not cells[-1]  # the lines end with a separator
                continue
            remedy = "After one header, a row has an instance and then only numbers or empty cells."
            raise InputError(place, f"'{error}' is no number. {remedy}") from None
        marks |= {mark for mark in ".," if mark in "".join(cells)}
        if len(marks) > 1:
            raise InputError(place, "it is unclear which of . and , is the decimal mark. Write 1200.5, not 1,200.5.")
        if repr(table.setdefault(name, values)) != repr(values):
            raise InputError(place, f"{name} has other values in an earlier row. Remove one of the two.")
    return table


def _number(cell: str) -> float:
    """NaN stands for a missing or infinite value. Where cells are separated by semicolons, `0,5` is a half."""
    try:
        value = math.nan if cell.lower() in _MISSING else float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(cell[:100]) from None
    return value if math.isfinite(value) else math.nan


def _of_instances(table: InstanceFeatures, names: list[str]) -> InstanceFeatures:
    """A row is for the instance of that name, or else for the only one with the same file name in another folder."""
    rows, instances = (Counter(map(os.path.basename, listed)) for listed in (table, names))
    by_file = {file: row for name, row in table.items() if rows[file := os.path.basename(name)] == instances[file] == 1}
    return {name: row for name in names if (row := table.get(name) or by_file.get(os.path.basename(name)))}
