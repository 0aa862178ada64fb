"""One driver per run directory.

filelock's SoftReadWriteLock decides. It needs no flock, which network filesystems lack or keep node-local, but it can
only outwait a dead holder. So each driver also leaves a card with its identity, by which a successor on the same host
can tell at once.
"""

import errno
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import SoftFileLockProtocolError, SoftReadWriteLock, Timeout

from ..errors import Superseded, TuningError

FOLDER = "locks"
HEARTBEAT, STALE = 5.0, 30.0


class Card(NamedTuple):
    host: str
    namespace: str  # containers share a host name, but not their process ids
    pid: str
    started: str
    inode: str
    path: str

    @classmethod
    def mine(cls, directory: Path) -> Card:
        path = blake2b(os.fsencode(directory.resolve()), digest_size=8).hexdigest()
        namespace = str(os.stat("/proc/self/ns/pid").st_ino)
        pid = str(os.getpid())
        return cls(os.uname().nodename, namespace, pid, _start_time(pid), str(directory.stat().st_ino), path)

    def condition(self, observer: Card) -> str:
        """`alive`, `dead`, or `unknown` for a driver that is frozen or on another host."""
        if self.inode != observer.inode and self.path != observer.path:
            return "dead"  # the card came along in a copy of the directory
        if self[:2] != observer[:2]:
            return "unknown"
        with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            status = psutil.Process(int(self.pid)).status()
            if status != psutil.STATUS_ZOMBIE and _start_time(self.pid) == self.started:
                return "unknown" if status == psutil.STATUS_STOPPED else "alive"
        return "dead"


def _start_time(pid: str) -> str:
    """When the process started, in ticks since boot. psutil's figure moves when the clock is set."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()


def holders(directory: Path) -> dict[Card, str]:
    """The drivers that have claimed the directory and not left it, and what can be told of each from here."""
    me = Card.mine(directory)
    cards = [Card(*path.name.split("@")[1:]) for path in (directory / FOLDER).glob("card@*")]
    return {card: card.condition(me) for card in cards}


class DriverLock:
    def __init__(self, directory: Path, pulse: Callable[[], object], waiting: Callable[[str], None]) -> None:
        """`pulse` changes while a driver is at work. `waiting` is called for as long as a silent one is outwaited."""
        self._directory, self._me = directory, Card.mine(directory)
        self._pulse, self._waiting = pulse, waiting
        self.contested = False  # the predecessor may still be alive

    def _card(self, card: Card) -> Path:
        return self._directory / FOLDER / "@".join(("card", *card))

    def __enter__(self) -> DriverLock:
        (self._directory / FOLDER).mkdir(exist_ok=True)
        try:
            self._card(self._me).touch(exist_ok=False)
        except FileExistsError:
            raise self._refusal(self._me) from None
        try:
            self._acquire()
        except BaseException:
            self._card(self._me).unlink(missing_ok=True)
            raise
        return self

    def _acquire(self) -> None:
        others = {card: condition for card, condition in holders(self._directory).items() if card != self._me}
        rivals = [card for card, condition in others.items() if condition != "dead"]
        if others and not rivals:
            shutil.rmtree(self._directory / FOLDER / "driver.rw", ignore_errors=True)
        self._lock = SoftReadWriteLock(
            self._directory / FOLDER / "driver",
            is_singleton=False,
            heartbeat_interval=HEARTBEAT,
            stale_threshold=STALE,
        )
        pulse, give_up = self._pulse(), time.monotonic() + 2 * STALE + HEARTBEAT
        while not self._try(give_up):
            self.contested = True
            alive = [card for card in rivals if others[card] == "alive"]
            if alive or self._pulse() != pulse or time.monotonic() > give_up:
                raise self._refusal(next(iter(alive or rivals), None))
            self._waiting(f"Waiting up to {STALE:.0f} s to be sure that the previous driver is gone.")
        # Looked up again, since this process may have been frozen after any line above.
        if not self.held:
            self._lock.close()
            raise self._refusal(None)
        for card, condition in holders(self._directory).items():
            if card != self._me:
                self.contested |= condition != "dead"
                self._card(card).unlink(missing_ok=True)

    def verify(self) -> None:
        if not self.held:
            raise Superseded(self._directory)

    @property
    def held(self) -> bool:
        """Whether this driver still owns the directory.

        A successor removes its predecessor's card. Opening the card, unlike `exists`, gets past an NFS client's cache.
        """
        try:
            self._card(self._me).open().close()
        except OSError as error:
            return error.errno not in (errno.ENOENT, errno.ESTALE)
        return True

    def _try(self, give_up: float) -> bool:
        try:
            self._lock.acquire_write(timeout=0.5)
        except Timeout:
            return False
        except SoftFileLockProtocolError as error:
            if time.monotonic() < give_up - 1:  # a caching client may still list the files of a lock that was broken
                time.sleep(0.5)
                return False
            raise TuningError(f"cannot lock {self._directory}: {error}. Use a filesystem with hard links.") from None
        return True

    def _refusal(self, card: Card | None) -> TuningError:
        who = f" (process {card.pid} on {card.host})" if card else ""
        return TuningError(
            f"{self._directory} is locked: another driver is already running there{who}. "
            f"Watch it with `ramparils-hpc status`, or end it with `ramparils-hpc stop`."
        )

    def __exit__(self, *_: object) -> None:
        with suppress(OSError, SoftFileLockProtocolError):
            self._lock.close()
            self._card(self._me).unlink(missing_ok=True)
