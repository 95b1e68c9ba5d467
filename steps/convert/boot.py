import assets
from steps.common import initramfs, swap
from steps.common.loaders import configure_grub, install_loaders, loaders_installed
from steps.convert import signing
from steps.convert.own_copy import install_zinstall
from steps.convert.packages import install_in_copy
from steps.convert.run import Conversion
from zinstall.engine.node import Node
from zinstall.model.command import command
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.plan import BOOTED_PROPERTY
from zinstall.planner import bootfiles, tables
from zinstall.system.chroot import chroot_mounts
from zinstall.system.kernels import installed_kernels

IMPORT_UNIT = "zinstall-import-boot-pool.service"
MARK_UNIT = "zinstall-mark-booted.service"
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
        signing_key = signing.kept_key(run)
        await _start_from_the_copy(run)
        signing.restore_key(run, signing_key)
        await _order_mounts(run)
        async with chroot_mounts(run.host, TARGET_ROOT):
            await install_in_copy(run)
            signing.keep_key(run)
            # Only now, so that a package's own crypttab or mdadm.conf is the one that is edited.
            _replace_old_storage(run)
            for path, text in bootfiles.memory_settings(run.layout).items():
                tree.write(path, text)
            await swap.create_swap(run.host, run.layout, TARGET_ROOT)
            await swap.stop_array(run.host, run.layout, TARGET_ROOT)
            await _settle_host_id(run)
            await _enable_units(run)
            initramfs.configure(run)
            for kernel in installed_kernels(tree):
                tree.remove(f"/boot/initrd.img-{kernel.version}")
                await initramfs.build(run, kernel)
            await configure_grub(run)
            await install_loaders(run)
        await install_zinstall(run)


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
    tree.write("/etc/fstab", tables.rewrite_fstab(tree.read("/etc/fstab"), layout, selection))
    if crypttab := tables.rewrite_crypttab(tree.read("/etc/crypttab"), layout, selection):
        tree.write("/etc/crypttab", crypttab)
    if arrays := tables.rewrite_arrays(tree.read(tables.ARRAYS), layout):
        tree.write(tables.ARRAYS, arrays)
    # A hand-written unit outranks the generated one, and would mount the old disk over the copy.
    for path in (f"/etc/systemd/system/{name}" for name in tree.names("/etc/systemd/system")):
        if path.endswith((".mount", ".swap")) and tables.unit_is_retired(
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
