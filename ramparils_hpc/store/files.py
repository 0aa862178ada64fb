"""Replacing a file so that a reader, or a crash, finds the old content or the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Gives a name to write to, which then takes the place of `path`."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield draft
        if durable:
            _sync(draft)
        draft.replace(path)
        if durable:
            _sync(path.parent)
    finally:
        with suppress(OSError):  # on a read-only disk this fails too, and would hide the cause
            draft.unlink()


def write_text(path: Path, text: str, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as draft:
        draft.write_text(text, encoding="utf-8")


def fresh(path: Path) -> Path:
    """The path, after making a caching filesystem look again: a read of a known byte expires the size it remembers."""
    with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
        file.read(1)
        os.fstat(file.fileno())
    return path


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
