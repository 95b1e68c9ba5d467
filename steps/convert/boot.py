import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import assets
import zinstall
from steps.convert.loaders import install_loaders, loaders_installed
from steps.convert.run import Conversion
from zinstall.engine.node import Node
from zinstall.model.command import command
from zinstall.model.finding import note
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.plan import BOOTED_PROPERTY
from zinstall.planner import bootfiles, commands
from zinstall.system.chroot import chroot_mounts
from zinstall.system.kernels import installed_kernels
from zinstall.system.mounts import mounted
from zinstall.system.tree import Tree

IMPORT_UNIT = "zinstall-import-boot-pool.service"
MARK_UNIT = "zinstall-mark-booted.service"
GRUB_DROP_IN = "/etc/default/grub.d/zz-zinstall.cfg"
_INSTALLED_AS = "/usr/local/sbin/zinstall"
# The columns that zfs-mount-generator expects, in its order.
_CACHE_COLUMNS = (
    "name,mountpoint,canmount,atime,relatime,devices,exec,readonly,setuid,nbmand,encroot,keylocation,"
    + ",".join(
        f"org.openzfs.systemd:{name}"
        for name in (
            "requires requires-mounts-for before after wanted-by required-by nofail ignore"
        ).split()
    )
)


class Boot(Node[Conversion]):
    name = "boot"
    title = "Make it bootable"

    async def is_present(self, run: Conversion) -> bool:
        return await loaders_installed(run)

    async def perform(self, run: Conversion) -> None:
        tree = run.target.tree
        await _start_from_the_copy(run)
        _replace_old_storage(run)
        await _order_mounts(run)
        async with chroot_mounts(run.host, TARGET_ROOT):
            await _install_packages(run)
            await _settle_host_id(run)
            await _enable_units(run)
            await _build_initramfs(run)
            grub_files = [
                "/etc/default/grub",
                *(
                    f"/etc/default/grub.d/{n}"
                    for n in tree.names("/etc/default/grub.d")
                    if n.endswith(".cfg")
                ),
            ]
            tree.write(
                GRUB_DROP_IN,
                bootfiles.grub_defaults(run.layout, "\n".join(map(tree.read, grub_files))),
            )
            tree.make_folder("/boot/grub")
            await run.execute(commands.update_grub())
            await install_loaders(run)
        await _install_zinstall(run)


async def _start_from_the_copy(run: Conversion) -> None:
    await run.target.disable_loaders()
    if run.journal.node(Boot.name).attempts > 1:
        await run.target.destroy_snapshots("install")
        datasets = run.layout.mounted_datasets.values()
        await run.execute(
            *(command("zfs", "rollback", f"{dataset}@copied") for dataset in datasets)
        )


def _replace_old_storage(run: Conversion) -> None:
    tree, layout, selection = run.target.tree, run.layout, run.private.selection
    tree.write("/etc/fstab", bootfiles.rewrite_fstab(tree.read("/etc/fstab"), layout, selection))
    if crypttab := tree.read("/etc/crypttab"):
        tree.write("/etc/crypttab", bootfiles.rewrite_crypttab(crypttab, layout, selection))
    # A hand-written unit outranks the generated one, and would mount the old disk over the copy.
    for path in (f"/etc/systemd/system/{name}" for name in tree.names("/etc/systemd/system")):
        if path.endswith((".mount", ".swap")) and bootfiles.unit_is_retired(
            tree.read(path), layout, selection
        ):
            tree.write(f"{path}.replaced-by-zinstall", tree.read(path))
            tree.remove(path)


async def _order_mounts(run: Conversion) -> None:
    """With these caches systemd knows the datasets as mount units, and orders them like fstab's."""
    for pool in run.layout.pools:
        listing = await run.host.query(
            "zfs", "list", "-H", "-t", "filesystem", "-o", _CACHE_COLUMNS, "-r", pool.name
        )
        run.target.tree.write(
            f"/etc/zfs/zfs-list.cache/{pool.name}", bootfiles.mount_cache(listing, TARGET_ROOT)
        )


@contextlib.contextmanager
def _replaced(tree: Tree, path: str, content: str, mode: int) -> Iterator[None]:
    original, aside = tree.entry(path), tree.entry(f"{path}.zinstall")
    existed = os.path.lexists(original)
    if existed:
        original.rename(aside)
    tree.write(path, content, mode)
    try:
        yield
    finally:
        tree.remove(path)
        if existed:
            aside.rename(original)


async def _install_packages(run: Conversion) -> None:
    names = sorted(path.name for path in run.host.path(commands.PACKAGE_FOLDER).glob("*.deb"))
    if not names:
        return
    tree, inside = run.target.tree, "/run/packages"
    with (
        _replaced(tree, "/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755),
        # It is built once, further on, when everything that goes into it is settled.
        _replaced(
            tree, "/etc/initramfs-tools/update-initramfs.conf", "update_initramfs=no\n", 0o644
        ),
    ):
        async with mounted(
            run.host, commands.PACKAGE_FOLDER, TARGET_ROOT + inside, "--bind", "-o", "ro"
        ):
            await run.execute(commands.install_in_copy(f"{inside}/{name}" for name in names))


async def _settle_host_id(run: Conversion) -> None:
    path = run.target.tree.path("/etc/hostid")
    if not path.exists() or len(host_id := path.read_bytes()) != 4 or not any(host_id):
        await run.execute(command("zgenhostid", "-f", root=TARGET_ROOT))


async def _enable_units(run: Conversion) -> None:
    boot_pool = run.layout.boot_pool.name
    units = {
        IMPORT_UNIT: assets.render(
            IMPORT_UNIT, pool=boot_pool, guid=run.journal.pool_guids[boot_pool]
        ),
        MARK_UNIT: assets.render(
            MARK_UNIT, pool=run.layout.root_pool.name, property=BOOTED_PROPERTY
        ),
    }
    for name, text in units.items():
        run.target.tree.write(f"/etc/systemd/system/{name}", text)
    await run.execute(
        command("systemctl", "enable", *units, "zfs.target", "zfs-import.target", root=TARGET_ROOT)
    )


async def _build_initramfs(run: Conversion) -> None:
    tree = run.target.tree
    with_keymap = run.layout.encrypted and tree.exists("/bin/setupcon")
    tree.write("/etc/initramfs-tools/conf.d/zz-zinstall", bootfiles.initramfs_settings(with_keymap))
    for kernel in installed_kernels(tree):
        run.note(f"Building the initramfs for {kernel.version}.")
        tree.remove(f"/boot/initrd.img-{kernel.version}")
        await run.execute(commands.build_initramfs(kernel.version))


async def _install_zinstall(run: Conversion) -> None:
    tree = run.target.tree
    archive = Path(zinstall.__file__).parents[1] / "zinstall.pyz"
    script = str(Path(sys.executable).with_name("zinstall"))
    if archive.exists():
        tree.remove(_INSTALLED_AS)
        tree.write(_INSTALLED_AS, archive.read_bytes(), 0o755)
    elif not tree.exists(script):
        await run.remember(
            [
                note(
                    "not-installed",
                    "zinstall ran from a place that is not copied, so the new system lacks it.",
                )
            ]
        )
    elif not tree.exists(_INSTALLED_AS):
        tree.link(_INSTALLED_AS, script)
