"""Giving a running system boot environments. It boots after a cut at any point."""

from steps.boot.guards import guard_files, write_files
from steps.boot.handover import efi_folders
from steps.boot.loaders import copy_sheet
from steps.boot.pool_files import write_mount_cache
from steps.boot.renewal import renew
from steps.common.system_record import save_own_record
from steps.environments.store import Store, viewed
from zinstall.model import zfs_commands
from zinstall.model.command import command
from zinstall.model.errors import Refused
from zinstall.model.layout import Dataset
from zinstall.model.text import Say
from zinstall.planner.environments import places
from zinstall.planner.text.sheet import KEPT_SHEET, recovery_sheet
from zinstall.system import zfs
from zinstall.system.files import flush_filesystem

_FILLING = "org.zinstall:filling"


async def set_up(store: Store, say: Say) -> None:
    """Safe to repeat."""
    host, layout = store.host, places.with_environments(store.layout)
    record = store.record.but(layout=layout)
    shared = places.shared_datasets(layout.root_pool.name, layout.boot_pool.name)
    for dataset in shared:
        await _refuse_taken(store, dataset)
    if places.name_of(store.present) != (store.present.boot or "").rpartition("/")[2]:
        raise Refused(
            f"{store.present.root} and {store.present.boot} have to end in the same name. "
            "`zfs rename` from a rescue system mends that."
        )
    # First, since they mount /boot from here on.
    write_files(store.system.tree, guard_files(layout))
    await store.save_start(store.start())
    say("Moving /boot/grub and zinstall's own files to datasets of their own.")
    # zinstall's own last, since its dataset is what says that the system has boot environments.
    for dataset in reversed(shared):
        await _move_into(store, dataset)
    await store.run(
        *(zfs_commands.set_properties(parent, places.NO_MOUNT_UNITS) for parent in store.parents),
        zfs_commands.set_properties(store.pair(store.name)[1], places.MOUNTED_BY_SCRIPT),
    )
    for pool in layout.pools:
        await write_mount_cache(store.system, pool.name, pool.name)
    await store.run(command("systemctl", "daemon-reload"))
    save_own_record(host, record)
    store.system.tree.write(KEPT_SHEET, recovery_sheet(layout, record.pool_guids))
    async with efi_folders(host, layout) as folders:
        for folder in folders:
            copy_sheet(store.system, folder)
    await renew(host, record, layout, say)
    await store.run(command("systemctl", "start", "zinstall-states.service"))


async def _refuse_taken(store: Store, dataset: Dataset) -> None:
    mounts = {mount.target: mount.source for mount in store.system.mounts()}
    if mounts.get(dataset.mountpoint or "", dataset.name) != dataset.name:
        raise Refused(f"{dataset.mountpoint} needs a dataset, but has a filesystem of its own.")
    if await zfs.exists(store.host, dataset.name):
        place = await zfs.dataset_property(store.host, dataset.name, "mountpoint")
        if place != dataset.mountpoint:
            raise Refused(f"The name {dataset.name} is needed. `zfs rename` can free it.")


async def _move_into(store: Store, dataset: Dataset) -> None:
    """The old files stay under the mount, for a GRUB that still looks there."""
    host, name, place = store.host, dataset.name, dataset.mountpoint or ""
    if any(mount.source == name for mount in store.system.mounts()):
        return
    if not await zfs.exists(host, name):
        unfinished = {"mountpoint": place, "canmount": "noauto", _FILLING: "yes"}
        await store.run(zfs_commands.create(name, dataset.properties | unfinished))
    if await zfs.dataset_property(host, name, _FILLING) == "yes":
        async with viewed(host, name, writable=True) as folder:
            await store.run(command("cp", "--archive", "--no-target-directory", place, folder))
            flush_filesystem(host.path(folder))
        await store.run(zfs_commands.set_properties(name, {"canmount": "on", _FILLING: "no"}))
    if await zfs.dataset_property(host, name, "mounted") != "yes":
        await store.run(zfs_commands.mount(name))
