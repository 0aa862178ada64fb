"""Mailboxes in the run directory: `workers/<batch>/<task>.in` and `.out`, with one folder per launch."""

import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .. import mailbox
from ..messages import Gone, Greeting, ToDriver, ToWorker
from ..store.files import replacing

LOG_TAIL = 3000


class FileLink:
    def __init__(self, stem: Path, offset: int = 0, *, sync: bool) -> None:
        self.stem, self.name = stem, name_of(stem)
        self._reader = mailbox.Reader(stem.with_suffix(".out"), offset)
        self._inbox = os.open(stem.with_suffix(".in"), os.O_WRONLY | os.O_APPEND)
        self._sync = sync
        self.bell: int | None = None

    def send(self, messages: list[ToWorker]) -> None:
        mailbox.append(self._inbox, mailbox.encode(messages), sync=self._sync)
        if self.bell is not None:
            with suppress(BlockingIOError, BrokenPipeError):
                os.write(self.bell, b".")

    def receive(self) -> list[tuple[ToDriver, int]]:
        try:
            return self._reader.read()
        except FileNotFoundError:
            return [(Gone("its mailbox in workers/ was deleted"), 0)]
        except OSError:
            return []  # a hiccup of the filesystem; if it lasts, the worker counts as silent

    def close(self) -> None:
        os.close(self._inbox)


def name_of(stem: Path) -> str:
    return f"{stem.parent.name}/{stem.name}"


def new_batch(folder: Path) -> Path:
    """Makes a folder for a batch of workers.

    Its name was never used before, since a reused job id in a reused folder would find old files.
    """
    batch = folder / f"w{secrets.token_hex(4)}"
    batch.mkdir(parents=True)
    return batch


def create_mailbox(stem: Path, greeting: Greeting) -> None:
    """Creates a worker's two files before anyone looks for them, since NFS remembers that a name was missing."""
    with replacing(stem.with_suffix(".in"), durable=False) as draft:
        draft.write_bytes(mailbox.encode([greeting]))
    if not stem.with_suffix(".out").exists():
        stem.with_suffix(".out").write_bytes(mailbox.UNUSED)


def take_over(folder: Path, greeting: Greeting, offsets: Mapping[str, int], *, sync: bool) -> list[FileLink]:
    """Gives each worker of earlier drivers a new inbox, which such a driver cannot write to."""
    links = []
    for out in sorted(folder.glob("w*/*.out")):
        if out.stem.isdigit():  # submitit's logs end in .out too
            stem = out.with_suffix("")
            create_mailbox(stem, greeting)
            links.append(FileLink(stem, offsets.get(name_of(stem), 0), sync=sync))
    return links


def discard_mailbox(folder: Path, name: str) -> None:
    """Deletes a worker's files. Call it only once the worker is gone and its results are safely in runs.csv."""
    for suffix in (".out", ".in"):
        (folder / name).with_suffix(suffix).unlink(missing_ok=True)


def log_tail(*paths: Path) -> str:
    parts = [f"{path}:\n{path.read_text(errors='replace')[-LOG_TAIL:].rstrip()}" for path in paths if path.exists()]
    return "\n".join(parts)
