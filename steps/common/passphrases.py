"""Trying and changing the passphrase of LUKS volumes and of encrypted datasets."""

from collections.abc import Iterable, Sequence

from zinstall.model import zfs_commands
from zinstall.model.command import Command, command
from zinstall.model.layout import Layout
from zinstall.system import zfs
from zinstall.system.host import Host
from zinstall.system.luks import try_keys


def _trial(device: str) -> Command:
    return command("cryptsetup", "open", "--test-passphrase", device)


async def opens_volume(host: Host, device: str, key: bytes) -> bool:
    return await try_keys(host, _trial(device), [key])


async def opens_dataset(host: Host, name: str, key: bytes) -> bool:
    trial = zfs_commands.load_key(name, "prompt", only_check=True)
    return (await host.runner.run(trial, stdin=key, ok=None)).ok


def volumes_of(host: Host, layout: Layout) -> list[str]:
    """Those that are attached."""
    paths = (disk.partition("rpool").path for disk in layout.disks)
    return [path for path in paths if host.path(path).exists()]


async def opens_system(host: Host, layout: Layout, key: bytes) -> bool:
    if layout.luks:
        return all([await opens_volume(host, path, key) for path in volumes_of(host, layout)])
    return await opens_dataset(host, layout.root_pool.name, key)


async def unlock_dataset(host: Host, root: str, keys: Iterable[bytes]) -> bool:
    """Of an encryption root. The result is whether its key is loaded now."""
    if await zfs.dataset_property(host, root, "keystatus") != "unavailable":
        return True
    for key in keys:
        if (await host.runner.run(zfs_commands.load_key(root, "prompt"), stdin=key, ok=None)).ok:
            return True
    return False


async def change_dataset(host: Host, root: str, earlier: Sequence[bytes], new: bytes) -> bool:
    """ZFS does it in one transaction. The result is false if no passphrase opens it."""
    if await opens_dataset(host, root, new):
        return True
    if not await unlock_dataset(host, root, earlier):
        return False
    await host.runner.run(zfs_commands.change_key(root), stdin=new)
    return True


async def change_volumes(
    host: Host, devices: Sequence[str], earlier: Sequence[bytes], new: bytes
) -> bool:
    """All take the new one before any loses another, so one passphrase always opens them all.

    The result is false, and nothing is changed, if none of them opens one of the volumes.
    """
    fitting = {
        device: [k for k in dict.fromkeys((new, *earlier)) if await opens_volume(host, device, k)]
        for device in devices
    }
    if not all(fitting.values()):
        return False
    for device, keys in fitting.items():
        if new not in keys:
            adding = command("cryptsetup", "luksAddKey", "--batch-mode", device)
            await host.runner.run(adding, stdin=keys[0] + new)
            await host.runner.run(_trial(device), stdin=new)
    for device, keys in fitting.items():
        for key in (key for key in keys if key != new):
            while await opens_volume(host, device, key):  # it can be in several slots
                await host.runner.run(command("cryptsetup", "luksRemoveKey", device), stdin=key)
    return True
