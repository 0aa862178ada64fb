"""An append-only CSV file. A row exists once its newline does."""

import csv
import io
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from sys import intern
from typing import NamedTuple, TypeVar

from ..errors import InputError
from ..mailbox import append
from .files import fresh, replacing, write_text

T = TypeVar("T")
# A spreadsheet would run a cell that starts like this. A leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*(?:[=@]|[-+].*[(|!])")
_MAY_BE_FORMULA = re.compile(r"[=@(|!]")
csv.field_size_limit(2**30)


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _encode(rows: Sequence[Sequence[object]], *, escape: bool = False) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        # NaN is the one value that differs from itself; an empty cell is what pandas and spreadsheets expect for it.
        ["" if c != c else f"'{c}" if escape and isinstance(c, str) and _FORMULA.match(c) else c for c in row]
        for row in rows
    )
    return _encode(rows, escape=True) if not escape and _MAY_BE_FORMULA.search(text.getvalue()) else text.getvalue()


class Position(NamedTuple):
    """The start of a line."""

    offset: int = 0
    line: int = 1


START = Position()


def split_row(line: bytes) -> list[str]:
    text = line.decode(errors="replace")
    cells = next(csv.reader([text])) if '"' in text else text[:-1].split(",")
    return [unescape(cell) for cell in cells] if "'" in text else cells


def read_rows(
    path: Path,
    header: Sequence[str],
    parse: Callable[[list[str]], T],
    only: Collection[str] | None = None,
    since: Position = START,
) -> Iterator[T]:
    """`only` picks rows by their first cell, before they are parsed."""
    if not path.exists():
        return
    wanted = {name.encode() for name in only or ()}
    with fresh(path).open("rb") as file:
        file.seek(since.offset)
        for number, line in enumerate(file, since.line):
            if only is not None and number > 1 and line[: line.find(b",")] not in wanted:
                continue
            if not line.endswith(b"\n"):
                return
            try:
                cells = split_row(line)
                if len(cells) != len(header) or (number == 1 and cells != list(header)):
                    raise ValueError
                if number > 1:
                    yield parse(cells)
            except (ValueError, KeyError, csv.Error):
                raise damaged(f"{path}:{number}") from None


def damaged(place: str) -> InputError:
    remedy = "If the file was edited, restore it; otherwise delete this line."
    return InputError(place, f"this is not a row as ramparils-hpc wrote it. {remedy}")


def last_rows(path: Path, column: str) -> list[dict[str, str]]:
    """The last row for each value of a column, which must come before any that needs quotes."""
    if not path.exists():
        return []
    with fresh(path).open(encoding="utf-8", errors="replace", newline="\n") as file:
        header = file.readline()
        at = header.partition(f",{column},")[0].count(",") + 1
        last = {tuple(line.split(",", at + 1)[at : at + 1]): line for line in file if line.endswith("\n")}
    return list(csv.DictReader([header, *last.values()]))


class CsvLog:
    def __init__(self, path: Path, header: Sequence[str], *, fence: bool = False) -> None:
        """With `fence`, the file is replaced by a copy, out of reach of an earlier writer that may be alive."""
        self.path, self.header = path, header
        if not fresh(path).exists():
            write_text(path, _encode([header]))
        elif fence:
            with replacing(path) as draft:
                shutil.copy(path, draft)
        self._descriptor = os.open(path, os.O_RDWR | os.O_APPEND)
        self._unsynced = self._torn = False
        if not self._set_aside_tail():
            self.append([header])

    def _set_aside_tail(self) -> int:
        """Moves a half-written last row to `<name>.torn`. Returns the size of what is left."""
        end, tail = os.lseek(self._descriptor, 0, os.SEEK_END), b""
        while end and b"\n" not in tail:
            start = max(0, end - 2**16)
            tail, end = os.pread(self._descriptor, end - start, start) + tail, start
        whole = tail.rfind(b"\n") + 1
        if whole < len(tail):
            with self.path.with_name(self.path.name + ".torn").open("ab") as aside:
                aside.write(tail[whole:] + b"\n")
            os.ftruncate(self._descriptor, end + whole)
        return end + whole

    def read(self, parse: Callable[[list[str]], T]) -> Iterator[T]:
        return read_rows(self.path, self.header, parse)

    def first_cells(self) -> set[str]:
        """Of a column that needs no quotes. Wide rows are slow to split."""
        with fresh(self.path).open("rb") as file:
            return {intern(line[: line.find(b",")].decode(errors="replace")) for line in islice(file, 1, None)}

    def append(self, rows: Iterable[Sequence[object]]) -> None:
        if not (batch := list(rows)):
            return
        if self._torn:
            self._set_aside_tail()
        self._torn = self._unsynced = True
        append(self._descriptor, _encode(batch).encode(), sync=False)
        self._torn = False

    def sync(self) -> None:
        if self._unsynced:
            os.fdatasync(self._descriptor)
            self._unsynced = False

    def is_current(self) -> bool:
        """False once a successor has fenced this writer off."""
        try:
            with self.path.open("rb") as file:
                return os.path.sameopenfile(file.fileno(), self._descriptor)
        except OSError:
            return False

    def close(self) -> None:
        os.close(self._descriptor)
