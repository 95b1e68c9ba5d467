"""Keeping keys out of the initramfs images, since the boot pool is in the clear."""

import stat
from collections.abc import Collection

from steps.boot.images import image_of, scratch_folder, unpacked
from steps.boot.keys import Keys, holders, read_keys
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.text import printable
from zinstall.planner import commands
from zinstall.probe.initramfs import probe_boot_images
from zinstall.system.installation import Installation
from zinstall.system.threads import in_thread

FIND_THE_HOOK = (
    "Look for what copies it in /etc/initramfs-tools, /etc/cryptsetup-initramfs/conf-hook or "
    "/etc/dracut.conf and its folder."
)
_AFTER_A_BUILD = "/etc/initramfs/post-update.d"


class KeyInImage(Failure):
    """An image was built, and thrown away."""


async def keys_in_image(
    system: Installation, tool: str, image: str, keys: Keys, ignored: Collection[str] = ()
) -> dict[str, str] | None:
    """For each key that it holds, a file in it that does. None if it cannot be unpacked."""
    if not system.tree.exists(image):
        return None
    async with unpacked(system, tool, image) as files:
        if files is None:
            return None
        names = {path: name for path, name in files.items() if not name.endswith(tuple(ignored))}
        found = await in_thread(lambda stop: list(holders(keys, names, stop)))
        return {key: names[path] for key, path in found}


async def hidden_keys(system: Installation, tool: str) -> Keys:
    """For a system on a boot pool: its keys, but for those that its owner has put there."""
    keys = await read_keys(system)
    for image in probe_boot_images(system.tree):
        shown = await keys_in_image(system, tool, image, keys) if keys else None
        keys = {path: key for path, key in keys.items() if path not in (shown or ())}
    return keys


async def build_image(system: Installation, tool: str, version: str, keys: Keys) -> None:
    """ZFS does not overwrite what is removed, so an image with a key must never reach /boot."""
    runner, tree, root = system.host.runner, system.tree, system.root
    if not keys:
        await runner.run(commands.initramfs_command(tool, version, root))
        return
    async with scratch_folder(system, "draft") as folder:
        draft, image = f"{folder}/initrd.img", image_of(version)
        await runner.run(commands.draft_initramfs(tool, version, draft, root))
        found = await keys_in_image(system, tool, draft, keys)
        if found is None:
            raise Failure(f"The new initramfs for {version} cannot be unpacked.")
        if found:
            key, name = map(printable, min(found.items()))
            raise KeyInImage(
                f"The initramfs for {version} would hold the key {key}, as {name}, so it was not "
                f"written to the boot pool, which is in the clear. {FIND_THE_HOOK}"
            )
        built = tree.path(draft)
        tree.write(image, built.read_bytes(), stat.S_IMODE(built.stat().st_mode))
    if tree.names(_AFTER_A_BUILD):  # as update-initramfs does
        await runner.run(after_a_build(version, root))


def after_a_build(version: str, root: str | None) -> Command:
    arguments = (f"--arg={version}", f"--arg={image_of(version)}", _AFTER_A_BUILD)
    return command("run-parts", *arguments, root=root)
