"""Opening LUKS volumes that are somebody else's, with whichever passphrase fits."""

import os
from collections.abc import Iterable

from pydantic import SecretStr

from zinstall.model.command import command
from zinstall.system import block
from zinstall.system.host import Host

WRONG_PASSPHRASE = 2


def as_typed(passphrase: SecretStr) -> bytes:
    return os.fsencode(f"{passphrase.get_secret_value()}\n")


def is_open(host: Host, name: str) -> bool:
    return host.path(f"/dev/mapper/{name}").exists()


async def open_volume(
    host: Host, device: str, name: str, passphrases: Iterable[SecretStr], read_only: bool
) -> bool:
    """The result is whether one of the passphrases fits."""
    opening = command("cryptsetup", "open", *["--readonly"] * read_only, device, name)
    for passphrase in passphrases:
        result = await host.runner.run(
            opening, stdin=as_typed(passphrase), ok=(0, WRONG_PASSPHRASE)
        )
        if result.ok:
            await block.settle(host)
            return True
    return False


async def close_volume(host: Host, name: str) -> None:
    if is_open(host, name):
        await block.settle(host)
        await host.runner.run(command("cryptsetup", "close", name))
