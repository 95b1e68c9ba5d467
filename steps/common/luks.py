"""The LUKS volumes under the root pool."""

from collections.abc import Iterable

from steps.common.passphrases import opens_volume
from zinstall.engine.node import PassphraseNeeded
from zinstall.model.command import Command
from zinstall.model.errors import Refused
from zinstall.model.job import Job
from zinstall.model.layout import Layout, TargetDisk
from zinstall.planner import commands
from zinstall.system import block
from zinstall.system.host import Host
from zinstall.system.luks import try_keys

_NO_FIT = "That passphrase does not unlock the pool's LUKS volume."


def is_open(host: Host, layout: Layout, disk: TargetDisk) -> bool:
    return layout.luks and host.path(layout.member_path(disk, "rpool")).exists()


async def create(host: Host, job: Job, passphrase: bytes) -> None:
    """Whatever an earlier attempt put there is lost, so call it only while the pool is not."""
    await close(host, job.layout, job.disks)
    for disk in job.disks:
        await host.runner.run(commands.format_luks(job.layout, disk), stdin=passphrase)
        await block.settle(host)
    await unlock(host, job, passphrase)


async def unlock(host: Host, job: Job, passphrase: bytes) -> None:
    layout = job.layout
    for disk in job.disks if layout.luks else ():
        if (await block.signature(host, disk.partition("rpool").path)).get("TYPE") != "crypto_LUKS":
            raise Refused(
                f"The LUKS volume is no longer on {disk.description}. Run `zinstall abort`."
            )
        if is_open(host, layout, disk):
            continue
        if not await try_keys(host, commands.open_luks(layout, disk), [passphrase]):
            raise PassphraseNeeded(_NO_FIT)


async def check_passphrase(host: Host, disk: TargetDisk, passphrase: bytes) -> None:
    if not await opens_volume(host, disk.partition("rpool").path, passphrase):
        raise PassphraseNeeded(_NO_FIT)


async def close(host: Host, layout: Layout, disks: Iterable[TargetDisk]) -> None:
    """One that an imported pool still uses refuses, and stays open."""
    for disk in disks:
        if is_open(host, layout, disk):
            await host.attempt("cryptsetup", "close", disk.luks_name)


def creating_commands(job: Job) -> list[Command]:
    """What `create` runs."""
    disks = job.disks if job.layout.luks else ()
    formatting = [commands.format_luks(job.layout, disk) for disk in disks]
    return formatting + [commands.open_luks(job.layout, disk) for disk in disks]
