"""Locks that end with their holder, however it ends."""

import asyncio
import contextlib
import fcntl
import os
import struct
from collections.abc import AsyncIterator
from pathlib import Path

# Locks on the open file, not the process: reading the same file elsewhere must not drop them.
_FLOCK = struct.Struct("hhqqi4x")
_WHOLE_FILE = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if someone else has it."""
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o640)
    try:
        fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _WHOLE_FILE)
    except (BlockingIOError, PermissionError):
        os.close(fd)
        return None
    return fd


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            state: int = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, _WHOLE_FILE))[0]
    except FileNotFoundError:
        return False
    return state != fcntl.F_UNLCK


@contextlib.asynccontextmanager
async def in_turn(path: Path) -> AsyncIterator[None]:
    """Waits for the lock, and holds it for the length of the block."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    while (fd := try_lock(path)) is None:
        await asyncio.sleep(0.2)
    try:
        yield
    finally:
        os.close(fd)
