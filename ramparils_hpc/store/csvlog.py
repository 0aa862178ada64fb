"""An append-only CSV file. A row exists once its newline does."""

import csv
import errno
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from sys import intern
from typing import IO, NamedTuple

from ..errors import InputError
from ..mailbox import append
from .files import fresh, replacing, write_text

# A spreadsheet would run a cell that starts like this. A leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*(?:[=@]|[-+].*[(|!])")
_MAY_BE_FORMULA = re.compile(r"[=@(|!]")
_SURE_ENDINGS = {"runs.csv": rb",\r?$", "trajectory.csv": rb",\d\r?$"}
SMALL_FILE = 2**20
NEW_COLUMNS = {"runs.csv": 2}  # since format version 1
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
    """The cells of a line. There are none in an empty line, or in the NUL bytes that a crashed file server leaves."""
    text = line.decode(errors="replace").rstrip("\r\n").removeprefix("\ufeff")
    if "\0" in text or not text.strip(", \t"):
        return []
    cells = next(csv.reader([text])) if '"' in text else text.split(",")
    return [unescape(cell) for cell in cells] if "'" in text else cells


def lacks_only_its_newline(path: Path, line: bytes, width: int) -> bool:
    """Whether a last line with no line end is surely a whole row, as some editors leave it, and not a torn one."""
    ending = _SURE_ENDINGS.get(path.name)
    return bool(ending and re.search(ending, line)) and line.count(b'"') % 2 == 0 and len(split_row(line)) == width


def header_of(path: Path) -> list[str]:
    """The file's column names. Empty if the file has no whole first line."""
    with suppress(FileNotFoundError), fresh(path).open("rb") as file:
        if (line := file.readline()).endswith(b"\n"):
            return split_row(line)
    return []


def stored_columns(path: Path, header: Sequence[str]) -> int:
    """How many of the columns the file has. One of an earlier format lacks the last few."""
    with fresh(path).open("rb") as file:
        line = file.readline()
    cells = split_row(line) if line.endswith(b"\n") else list(header)
    if not cells or cells != list(header[: len(cells)]) or len(cells) < len(header) - NEW_COLUMNS.get(path.name, 0):
        found, expected = next(pair for pair in zip_longest(cells, header) if pair[0] != pair[1])
        remedy = "Restore the file, or save it with commas and its own columns only; in pandas, with index=False."
        raise InputError(f"{path}:1", f"the column '{expected}' was expected, not '{(found or '')[:40]}'. {remedy}")
    return len(cells)


def read_rows[T](
    path: Path,
    header: Sequence[str],
    parse: Callable[[list[str]], T],
    only: Collection[str] | None = None,
    since: Position = START,
) -> Iterator[T]:
    """Reads the file's whole rows. `only` picks rows by their first cell, before they are parsed."""
    if not path.exists():
        return
    wanted = {spelling.encode() for name in only or () for spelling in (name, f'"{name}"')}
    width = stored_columns(path, header)
    padding = [""] * (len(header) - width)
    with path.open("rb") as file:
        file.seek(since.offset)
        for number, line in enumerate(file, since.line):
            if number == 1 or (only is not None and line[: line.find(b",")] not in wanted):
                continue
            if not (line.endswith(b"\n") or lacks_only_its_newline(path, line, len(header))):
                return
            try:
                if cells := split_row(line):
                    if len(cells) != width:
                        raise ValueError
                    yield parse(cells + padding)
            except ValueError, KeyError, csv.Error:
                raise damaged(f"{path}:{number}") from None


def damaged(place: str) -> InputError:
    remedy = "If the file was edited, restore it; otherwise delete this line."
    return InputError(place, f"this is not a row as ramparils-hpc wrote it. {remedy}")


def last_rows(path: Path, column: str) -> list[dict[str, str]]:
    """For each value of a column, the row with the highest number in the next. No cell before those needs quotes."""
    if not path.exists():
        return []
    with fresh(path).open(encoding="utf-8-sig", errors="replace") as file:
        header = file.readline()
        at = header.partition(f",{column},")[0].count(",") + 1
        lines = (line for line in file if line.endswith("\n") and "\0" not in line and line.strip(", \t\n"))
        last: dict[str, tuple[int, str]] = {}
        for line in lines:
            value, step, *_ = [*line.split(",", at + 2)[at:], "", ""]
            number = int(step) if step.isdecimal() else sys.maxsize  # a damaged row is to be noticed
            if number >= last.get(value, (0, ""))[0]:
                last[value] = number, line
    return list(csv.DictReader([header, *(line for _, line in last.values())]))


class CsvLog:
    def __init__(self, path: Path, header: Sequence[str], *, fence: bool = False) -> None:
        """With `fence`, the file is replaced by a copy, out of reach of an earlier writer that may be alive.

        A file of an earlier format keeps its own columns, and new rows are cut to fit.
        """
        self.path, self.header = path, header
        if not fresh(path).exists():
            write_text(path, _encode([header]))
        elif fence:
            with replacing(path) as draft:
                shutil.copy(path, draft)
        self._width = stored_columns(path, header)
        self._descriptor = os.open(path, os.O_RDWR | os.O_APPEND)
        self._unsynced = self._torn = False
        self._backup: IO[bytes] | None = None
        self._wants_backup = True
        self.size = self._set_aside_tail()
        if not self.size:
            self.append([header])
        if self.size < SMALL_FILE:  # a larger one is copied only once it is written to
            self._back_up(b"")

    def _set_aside_tail(self) -> int:
        """Moves a half-written last row to `<name>.torn`. Returns the size of what is left."""
        end, tail = os.lseek(self._descriptor, 0, os.SEEK_END), b""
        while end and b"\n" not in tail:
            start = max(0, end - 2**16)
            tail, end = os.pread(self._descriptor, end - start, start) + tail, start
        whole = tail.rfind(b"\n") + 1
        if lacks_only_its_newline(self.path, tail[whole:], len(self.header)):
            return end + len(tail) + os.write(self._descriptor, b"\n")
        if whole < len(tail):
            with self.path.with_name(self.path.name + ".torn").open("ab") as aside:
                aside.write(tail[whole:] + b"\n")
            os.ftruncate(self._descriptor, end + whole)
        return end + whole

    def read[T](self, parse: Callable[[list[str]], T]) -> Iterator[T]:
        return read_rows(self.path, self.header, parse)

    def first_cells(self) -> set[str]:
        """The first cell of each row, which must need no quotes. This is faster than splitting wide rows."""
        with fresh(self.path).open("rb") as file:
            return {
                intern(line[: line.find(b",")].decode(errors="replace"))
                for line in islice(file, 1, None)
                if 0 not in line
            }

    def append(self, rows: Iterable[Sequence[object]]) -> None:
        if not (batch := list(rows)):
            return
        data = _encode(batch if self._width == len(self.header) else [row[: self._width] for row in batch]).encode()
        if self._torn:
            self.size = self._set_aside_tail()
            self._drop_backup(for_good=False)
        self._back_up(data)
        self._torn = self._unsynced = True
        try:
            append(self._descriptor, data, sync=False)
        except OSError as error:
            # On NFS, that is the answer once another machine has saved over the file. `restore` brings the rows back.
            if not (error.errno == errno.ESTALE and self._backup):
                raise OSError(error.errno, error.strerror, str(self.path)) from None
        self.size, self._torn = self.size + len(data), False

    def add_columns(self, names: list[str]) -> None:
        """Rewrites the file with these columns, which are empty in its rows so far."""
        rows = [[*self.header, *names], *([*row, *[""] * len(names)] for row in self.read(list))]
        write_text(self.path, _encode(rows))
        self.header, self._width = rows[0], len(rows[0])
        self._drop_backup(for_good=False)
        self._reopen()
        self._back_up(b"")

    def _back_up(self, data: bytes) -> None:
        """Keeps a nameless copy of the file, since an editor that saves in place wipes out the newest rows."""
        try:
            if self._wants_backup and not self._backup:
                self.size = os.fstat(self._descriptor).st_size
                self._backup = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                _copy(self._descriptor, self._backup.fileno())
            if self._backup:
                append(self._backup.fileno(), data, sync=False)
        except OSError:  # a full /tmp must not stop the run
            self._drop_backup(for_good=True)

    def _drop_backup(self, *, for_good: bool) -> None:
        if self._backup:
            self._backup.close()
        self._backup, self._wants_backup = None, self._wants_backup and not for_good

    def sync(self) -> None:
        if self._unsynced:
            os.fdatasync(self._descriptor)
            self._unsynced = False

    @property
    def was_cut(self) -> bool:
        """Whether the last rows landed elsewhere than they should have. It asks nothing of the file server."""
        return bool(self._backup) and os.lseek(self._descriptor, 0, os.SEEK_CUR) != self.size

    def is_intact(self) -> bool:
        """False once someone else has saved over the file, or removed it."""
        try:
            with self.path.open("rb") as file:
                same = os.path.sameopenfile(file.fileno(), self._descriptor)
                return same and (not self._backup or self._torn or os.fstat(file.fileno()).st_size == self.size)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ESTALE):
                return False
            raise

    def restore(self) -> None:
        """Puts back the file as it was written. What was in its place is kept as `<name>.edited`."""
        with replacing(self.path) as draft, draft.open("wb") as file:
            _copy(self._backup.fileno() if self._backup else self._descriptor, file.fileno())
            with suppress(FileNotFoundError):
                shutil.copyfile(self.path, self.path.with_name(self.path.name + ".edited"))
        self._reopen()

    def _reopen(self) -> None:
        with suppress(OSError):
            os.close(self._descriptor)
        self._descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND)
        self.size = os.lseek(self._descriptor, 0, os.SEEK_END)

    def close(self) -> None:
        self._drop_backup(for_good=True)
        os.close(self._descriptor)


def _copy(source: int, target: int) -> None:
    offset = 0
    while block := os.pread(source, 2**20, offset):
        append(target, block, sync=False)
        offset += len(block)
