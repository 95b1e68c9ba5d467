import getpass
import sys

import click
from pydantic import SecretStr

from zinstall.model.errors import BadInput
from zinstall.model.names import check_passphrase
from zinstall.system.textfile import read_text

MAX_PASSPHRASE_FILE_BYTES = 64 * 1024

passphrase_option = click.option(
    "--passphrase-file", metavar="FILE", help="Read the passphrase from the first line of FILE."
)


def obtain_passphrase(path: str | None, is_new: bool) -> SecretStr:
    if path:
        passphrase = read_text(
            path, "passphrase file", MAX_PASSPHRASE_FILE_BYTES, fallback=None
        ).partition("\n")[0]
    elif not sys.stdin.isatty():
        raise BadInput(
            "The pool is encrypted, and there is no terminal to ask on. Use --passphrase-file."
        )
    else:
        passphrase = getpass.getpass("New passphrase: " if is_new else "Passphrase: ")
        if is_new and getpass.getpass("The same again: ") != passphrase:
            raise BadInput("The two passphrases differ.")
    try:
        return SecretStr(check_passphrase(passphrase))
    except ValueError as error:
        raise BadInput(f"The passphrase cannot be used: {error}.") from None
