"""Opening LUKS volumes, with whichever key fits."""

import os
from collections.abc import Iterable

from pydantic import SecretStr

from zinstall.model.command import Command, command
from zinstall.system import block
from zinstall.system.host import Host

_WRONG_KEY = 2
# Only without its locks does cryptsetup leave a damaged copy of the header as it is.
_UNTOUCHED = ("--readonly", "--disable-locks")


def as_typed(passphrase: SecretStr) -> bytes:
    return os.fsencode(f"{passphrase.get_secret_value()}\n")


def is_open(host: Host, name: str) -> bool:
    return host.path(f"/dev/mapper/{name}").exists()


async def try_keys(host: Host, opening: Command, keys: Iterable[bytes]) -> bool:
    """Runs a `cryptsetup open` with each in turn. The result is whether one fits."""
    for key in keys:
        if (await host.runner.run(opening, stdin=key, ok=(0, _WRONG_KEY))).ok:
            await block.settle(host)
            return True
    return False


async def open_volume(
    host: Host, device: str, name: str, keys: Iterable[bytes], *options: str, read_only: bool
) -> bool:
    mode = _UNTOUCHED if read_only else ()
    return await try_keys(host, command("cryptsetup", "open", *mode, *options, device, name), keys)


async def close_volume(host: Host, name: str) -> None:
    """Not with cryptsetup, which would read the header, and mend it."""
    if is_open(host, name):
        await block.settle(host)
        await host.runner.run(command("dmsetup", "remove", "--retry", f"/dev/mapper/{name}"))
