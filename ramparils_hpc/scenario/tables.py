"""Files with a row of numbers for each instance."""

import csv
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path, PurePath

from ..errors import InputError
from ..textfile import read_text
from ..units import count
from .instances import MAX_MEGABYTES

Table = dict[str, list[float]]
BLANKS = ("", "?", "na", "n/a", "#n/a", "nan")
_SPACED = re.compile(r"\s*(\S.*?)(?:\s*:\s*|\s+)([^\s:]+)\s*")  # `a280 2579` or `a280 : 2579`


def read_table(path: Path, named_at: str, blanks: Collection[str] = BLANKS, *, spaced: bool = False) -> Table:
    """Reads a CSV file with an optional header. If `spaced`, a row may also be a name, a space and one number."""
    lines = read_text(path, named_at, MAX_MEGABYTES).replace("\xa0", " ").split("\n")
    rows = {number: line for number, line in enumerate(lines, 1) if line.strip(",;\t ") and line.lstrip()[0] != "#"}
    first = next(iter(rows.values()), "")
    delimiter, table = max(",;\t", key=lambda mark: (first.count(mark), mark != ",")), Table()
    is_spaced = spaced and not re.search(r"[,;]", first.rpartition(" ")[0] + first[-1:]) and _is_pair(first)
    width, marks = 0, {"."} if delimiter == "," or is_spaced else set()
    for number, line in rows.items():
        place = f"{path}:{number}"
        name, *cells = _split_spaced(line) if is_spaced else _split(line, delimiter, place)
        is_header, width = not width, width or len(cells)
        if not cells or any(cells[width:]) or len(cells) < width:
            separated = "a space" if is_spaced else "commas"
            numbers = count(width, "number") if width else "some numbers"
            raise InputError(place, f"a row needs an instance and {numbers}, separated by {separated}.")
        try:
            values = [_number(cell, blanks) for cell in cells[:width]]
        except ValueError as error:
            if is_header and not re.match(r"[-+]?\d", str(error)):
                width -= not cells[-1]  # the lines end with a separator
                continue
            remedy = "After one header, a row has the instance first, and then only numbers or empty cells."
            raise InputError(place, f"'{error}' is no number. {remedy}") from None
        if not name:
            raise InputError(place, "the first cell is empty. Put the instance there.")
        marks |= {mark for mark in ".," if mark in "".join(cells)}
        if len(marks) > 1:
            raise InputError(place, "it is unclear which of . and , is the decimal mark. Write 1200.5, not 1,200.5.")
        if repr(table.setdefault(name, values)) != repr(values):
            raise InputError(place, f"{name} has other values in an earlier row. Remove one of the two.")
    return table


def _is_pair(line: str) -> bool:
    """Whether the line is `name number`, as opposed to `some name,number`."""
    return bool((match := _SPACED.fullmatch(line)) and not re.search(r"[^\d][,;]|;|,[^\d]", match[2]))


def _split_spaced(line: str) -> list[str]:
    return list(match.groups()) if (match := _SPACED.fullmatch(line)) else [line]


def _split(line: str, delimiter: str, place: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error as error:
        raise InputError(place, f"this is no row of a CSV file ({error}). Is it the right file?") from None


def _number(cell: str, blanks: Collection[str]) -> float:
    """NaN stands for a missing or infinite value. Where cells are separated by semicolons, `0,5` is a half."""
    try:
        value = math.nan if cell.lower() in blanks else float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(cell[:100]) from None
    return value if math.isfinite(value) else math.nan


def of_instances[T](table: Mapping[str, T], names: Iterable[str]) -> dict[str, T]:
    """Each instance's row: the one of its name, or else the only one with its file name, with or without the ending."""
    names = list(dict.fromkeys(names))
    found = {name: table[name] for name in names if name in table}
    shortenings: list[Callable[[str], str]] = [os.path.basename, lambda name: PurePath(name).stem]
    rows = Counter(map(os.path.basename, table))
    by_file = {file: row for name, row in table.items() if rows[file := os.path.basename(name)] == 1}
    for shorten in shortenings:
        if len(found) < len(names):
            short = dict(zip(names, map(shorten, names), strict=True))
            uses = Counter(short.values())
            found = {name: by_file[file] for name, file in short.items() if file in by_file and uses[file] == 1} | found
    return found
