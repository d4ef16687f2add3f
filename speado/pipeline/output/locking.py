"""One writer at a time in an output folder."""

import fcntl
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path

from speado.errors import SpeadoError
from speado.pipeline.locations import Location, is_remote

RENEWAL_SECONDS = 5.0
MISSED_RENEWALS = 6  # after which the holder of a lease counts as dead

# Raises if the lock has been lost.
Check = Callable[[], None]


def locked(lock: Location, folder: Location) -> AbstractContextManager[Check]:
    busy = SpeadoError(f"{folder} is being written by another job: wait for it to end, or choose another folder")
    return _lease(lock, busy) if is_remote(lock.url) else _file_lock(Path(lock.url), busy)


@contextmanager
def _file_lock(path: Path, busy: SpeadoError) -> Iterator[Check]:
    """The system releases it however the process ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        yield lambda: None


@contextmanager
def _lease(lease: Location, busy: SpeadoError) -> Iterator[Check]:
    """Object stores have no locks. The holder keeps rewriting an object, and others watch whether it changes."""
    owner, released = uuid.uuid4().hex.encode(), threading.Event()

    def read() -> bytes:
        return lease.read() if lease.is_file() else b""

    def check() -> None:
        if not read().startswith(owner):
            raise busy

    def renew() -> None:
        for beat in count():
            if released.wait(RENEWAL_SECONDS):
                return
            with suppress(OSError, SpeadoError):  # the next commit reports it
                check()
                lease.write(owner + b" %d" % beat, lease)

    seen = read()
    for _ in range(MISSED_RENEWALS if seen else 0):
        time.sleep(RENEWAL_SECONDS)
        if read() != seen:
            raise busy
    lease.write(owner, lease)
    time.sleep(RENEWAL_SECONDS / 5)  # of two that start together, the later write wins
    check()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield check
    finally:
        released.set()
        renewer.join()
        if read().startswith(owner):
            lease.delete()
