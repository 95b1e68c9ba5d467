"""The LUKS volumes under the root pool."""

from zinstall.engine.node import PassphraseNeeded
from zinstall.model.command import Command, command
from zinstall.model.errors import Refused
from zinstall.model.plan import Layout, TargetDisk
from zinstall.planner import commands
from zinstall.system import block
from zinstall.system.host import Host
from zinstall.system.luks import try_keys


def is_open(host: Host, layout: Layout, disk: TargetDisk) -> bool:
    return layout.luks and host.path(layout.member_path(disk, "rpool")).exists()


async def create(host: Host, layout: Layout, passphrase: bytes) -> None:
    """Whatever an earlier attempt put there is lost, so call it only while the pool is not."""
    await close(host, layout)
    for disk in layout.new_disks:
        await host.runner.run(commands.format_luks(layout, disk), stdin=passphrase)
        await block.settle(host)
    await unlock(host, layout, passphrase)


async def unlock(host: Host, layout: Layout, passphrase: bytes) -> None:
    for disk in layout.new_disks if layout.luks else ():
        if (await block.signature(host, disk.partition("rpool").path)).get("TYPE") != "crypto_LUKS":
            raise Refused(
                f"The LUKS volume is no longer on {disk.description}. Run `zinstall abort`."
            )
        if not is_open(host, layout, disk):
            await _require_fit(host, commands.open_luks(layout, disk), passphrase)


async def check_passphrase(host: Host, disk: TargetDisk, passphrase: bytes) -> None:
    trial = command("cryptsetup", "open", "--test-passphrase", disk.partition("rpool").path)
    await _require_fit(host, trial, passphrase)


async def _require_fit(host: Host, opening: Command, passphrase: bytes) -> None:
    if not await try_keys(host, opening, [passphrase]):
        raise PassphraseNeeded("That passphrase does not unlock the pool's LUKS volume.")


async def close(host: Host, layout: Layout) -> None:
    """One that an imported pool still uses refuses, and stays open."""
    for disk in layout.new_disks:
        if is_open(host, layout, disk):
            await host.attempt("cryptsetup", "close", disk.luks_name)


def creating_commands(layout: Layout) -> list[Command]:
    """What `create` runs."""
    disks = layout.new_disks if layout.luks else ()
    formatting = [commands.format_luks(layout, disk) for disk in disks]
    return formatting + [commands.open_luks(layout, disk) for disk in disks]
