import asyncio
import getpass
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import click
from pydantic import SecretStr

from zinstall.control.runs import RunControl
from zinstall.model.errors import BadInput, SourceLocked
from zinstall.model.names import check_passphrase
from zinstall.model.paths import is_within
from zinstall.model.room import Shrink
from zinstall.system.textfile import read_text

MAX_PASSPHRASE_FILE_BYTES = 64 * 1024
TRIES = 3

T = TypeVar("T")

passphrase_option = click.option(
    "--passphrase-file", metavar="FILE", help="Read the passphrase from the first line of FILE."
)
source_passphrase_option = click.option(
    "--source-passphrase-file",
    "source_passphrase_files",
    multiple=True,
    metavar="FILE",
    help="To open or resize the old system: its LUKS passphrase, in the first line of FILE.",
)


def _first_line(path: str) -> str:
    text = read_text(path, "passphrase file", MAX_PASSPHRASE_FILE_BYTES, errors="strict")
    return text.partition("\n")[0]


def read_passphrase(path: str) -> SecretStr:
    """One that exists already, and so need not follow the rules for a new one."""
    if not (passphrase := _first_line(path)):
        raise BadInput(f"The first line of {path} is empty.")
    return SecretStr(passphrase)


def control_with(source_files: tuple[str, ...], pool_file: str | None = None) -> RunControl:
    """Without a file of its own, the source is tried with the pool's passphrase."""
    control = RunControl()
    for path in source_files or filter(None, [pool_file]):
        control.add_source_passphrase(read_passphrase(path))
    return control


def ask_source_passphrase(control: RunControl) -> bool:
    """The result is whether one was typed."""
    typed = getpass.getpass("LUKS passphrase of the old system: ") if sys.stdin.isatty() else ""
    if typed:
        control.add_source_passphrase(SecretStr(typed))
    return bool(typed)


def ask_for_shrink(control: RunControl, shrink: Shrink) -> None:
    """LUKS is resized only with its passphrase, which the worker cannot ask for."""
    if shrink.luks_header and not control.source_passphrases:
        ask_source_passphrase(control)


def unlocking(control: RunControl, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Do something that opens the source, asking on the terminal while that is locked."""
    for _ in range(TRIES):
        try:
            return asyncio.run(work())
        except SourceLocked as locked:
            if not ask_source_passphrase(control):
                raise SourceLocked(f"{locked} Use --source-passphrase-file.") from None
    return asyncio.run(work())


def obtain_passphrase(
    path: str | None, is_new: bool, option: str = "--passphrase-file"
) -> SecretStr:
    if path:
        if is_within(os.path.realpath(path), "/boot"):
            raise BadInput(
                f"{path} lies in /boot, whose files are copied and kept in the clear. Move it to "
                "/run, which is not on a disk."
            )
        passphrase = _first_line(path)
    elif not sys.stdin.isatty():
        raise BadInput(f"The pool is encrypted, and there is no terminal to ask on. Use {option}.")
    else:
        passphrase = getpass.getpass("New passphrase: " if is_new else "Passphrase: ")
        if is_new and getpass.getpass("The same again: ") != passphrase:
            raise BadInput("The two passphrases differ.")
    if passphrase and not is_new:
        return SecretStr(passphrase)  # it may have been changed since, by other rules
    try:
        return SecretStr(check_passphrase(passphrase))
    except ValueError as error:
        raise BadInput(f"The passphrase cannot be used: {error}.") from None
