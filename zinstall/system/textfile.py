"""The files that users name: reading text as people really save it, and writing new ones."""

import errno
import io
import os
import select
import sys
from pathlib import Path
from typing import Literal

import webencodings

from zinstall.model.errors import BadInput
from zinstall.model.text import size_text
from zinstall.system.files import write_new

PIPE_SECONDS = 5


def _read(path: str, most: int) -> bytes:
    """A pipe whose writer is slow is waited for, as one that asks for a password is."""
    # A plain open would wait for ever on a pipe that nothing writes to.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        is_ready = any(select.select([file], [], [], PIPE_SECONDS))
        os.set_blocking(file.fileno(), True)
        data = file.read(most)
    if not data and not is_ready:
        raise OSError(errno.EPIPE, f"nothing wrote to it within {PIPE_SECONDS} s")
    return data


def read_text(
    path: str, what: str, limit: int, errors: Literal["strict", "replace"] = "replace"
) -> str:
    """A file that the user named, or standard input for `-`, in UTF-8 or in marked UTF-16."""
    if path == "-" and not sys.stdin:
        raise BadInput(f"Cannot read the {what}: standard input is closed.")
    try:
        data = sys.stdin.buffer.read(limit + 1) if path == "-" else _read(path, limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise BadInput(f"The {what} {path} is over the limit of {size_text(limit)}.")
    try:
        text, _ = webencodings.decode(data, "utf-8", errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    return io.StringIO(text, newline=None).read().rstrip("\x1a")


def write_named(path: str, content: bytes, mode: int) -> None:
    """Never over an existing file: a slip of the finger would cost it."""
    try:
        write_new(Path(path), content, mode)
    except FileExistsError:
        raise BadInput(f"{path} exists already. Choose another name.") from None
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
