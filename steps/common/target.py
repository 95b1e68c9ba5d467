"""The target disks as one run holds them: found, unlocked, imported and mounted on demand."""

import asyncio
import contextlib
import time
from collections.abc import Container, Mapping, Sequence

from steps.common import luks
from zinstall.engine.node import PassphraseNeeded
from zinstall.model import zfs_commands
from zinstall.model.command import Command, command
from zinstall.model.disk import Disk
from zinstall.model.errors import Failure, Refused
from zinstall.model.layout import BOOTED_PROPERTY, Layout, PoolPlan, TargetDisk
from zinstall.model.paths import TARGET_EFI, TARGET_ROOT, is_within
from zinstall.model.plan import Plan
from zinstall.model.recovery import pool_of
from zinstall.model.text import some_of
from zinstall.planner import commands
from zinstall.planner.commands import BOOT_CODE_BYTES
from zinstall.planner.storage.identity import partitioned_disk
from zinstall.system import block, processes, zfs
from zinstall.system.confined import remove_tree
from zinstall.system.host import Host
from zinstall.system.mounts import list_mounts, mounted
from zinstall.system.runner import CommandFailed
from zinstall.system.tree import Tree

EFI_OPTIONS = ("-t", "vfat", "-o", "umask=0077,nosuid,nodev,noexec")
_EXPORT_TRIES = 5

Disks = dict[TargetDisk, Disk]


class Target:
    def __init__(self, host: Host, layout: Layout, disks: Sequence[TargetDisk]) -> None:
        """`disks` are those of the layout that the run sets up."""
        self._host, self._layout, self._disks = host, layout, disks
        self._efi = contextlib.AsyncExitStack()
        self._imported: list[PoolPlan] = []
        self.efi_folders = {
            plan: f"{TARGET_EFI}-{number}" if number else TARGET_EFI
            for number, plan in enumerate(disks)
        }
        self.tree = Tree(host.path(TARGET_ROOT))
        self.efi_open = self.is_mounted = False

    def among(self, attached: tuple[Disk, ...]) -> Disks:
        """Those that have this run's partitions."""
        found = ((plan, partitioned_disk(attached, plan)) for plan in self._disks)
        return {plan: disk for plan, disk in found if disk}

    async def find(self) -> Disks:
        return self.among(await block.list_disks(self._host))

    async def disks(self) -> Disks:
        """Names change when disks come and go, so ask again before writing to one by its name."""
        return self.all_among(await block.list_disks(self._host))

    def all_among(self, attached: tuple[Disk, ...]) -> Disks:
        found = self.among(attached)
        if absent := next((plan for plan in self._disks if plan not in found), None):
            raise Refused(
                f"The target disk ({absent.description}) is not attached, or was swapped for "
                "another. Attach it and resume, or run `zinstall abort`."
            )
        return found

    async def open_efi(self) -> None:
        if not self.efi_open:
            for plan, folder in self.efi_folders.items():
                device = plan.partition("efi").path
                await self._host.attempt(*commands.mend_efi(plan).argv)
                await block.settle(self._host)
                await self._efi.enter_async_context(
                    mounted(self._host, device, folder, *EFI_OPTIONS)
                )
            self.efi_open = True

    async def close_efi(self) -> None:
        self.efi_open = False
        await self._efi.aclose()

    async def label_guid(self, pool: PoolPlan) -> str | None:
        """The GUID of the pool that is on all of this pool's members."""
        members = (self._layout.member_path(plan, pool.role) for plan in self._layout.disks)
        labels = [await block.signature(self._host, member) for member in members]
        guids = {
            label.get("UUID") if label.get("TYPE") == "zfs_member" else None for label in labels
        }
        return guids.pop() if len(guids) == 1 else None

    def holds(self, pool: PoolPlan) -> None:
        """Note that a pool is imported, and so ours to export."""
        if pool not in self._imported:
            self._imported.append(pool)

    async def import_pool(self, pool: PoolPlan, guid: str) -> None:
        imported = await zfs.imported_pools(self._host)
        present = next((p for p in imported if p.guid == guid or p.name == pool.name), None)
        if present is None:
            await self._host.runner.run(commands.import_pool(self._layout, pool, guid))
        elif present.guid != guid:
            raise Refused(f"Another pool called {pool.name} is imported. Export it, then resume.")
        elif await zfs.pool_property(self._host, present.name, "altroot") != TARGET_ROOT:
            raise Refused(
                f"The pool {present.name} was imported outside zinstall. Export it, then resume."
            )
        self.holds(pool)

    async def import_pools(self, guids: Mapping[str, str]) -> None:
        for pool in self._layout.pools:
            if pool not in self._imported:
                await self.import_pool(pool, guids[pool.name])

    async def adopt_imported(self, guids: Mapping[str, str]) -> None:
        """Take over the pools that a killed worker left imported."""
        imported = {pool.guid for pool in await zfs.imported_pools(self._host)}
        for pool in self._layout.pools:
            guid = guids.get(pool.name) or await self.label_guid(pool)
            if guid in imported:
                await self.import_pool(pool, guid)

    async def has_booted(self) -> bool:
        return (
            await zfs.dataset_property(self._host, self._layout.root_pool.name, BOOTED_PROPERTY)
            == "yes"
        )

    async def unlock(self, passphrase: bytes) -> None:
        name = self._layout.root_pool.name
        status = await zfs.dataset_property(self._host, name, "keystatus")
        if self._layout.encryption == "native" and status not in ("available", "unavailable"):
            raise Refused(f"The pool {name} should be encrypted, and is not. Run `zinstall abort`.")
        if status == "unavailable":
            result = await self._host.runner.run(
                zfs_commands.load_key(name), stdin=passphrase, ok=None
            )
            if not result.ok:
                raise PassphraseNeeded(f"That passphrase does not unlock {name}.")

    async def mount(self, only: Container[str] | None = None) -> None:
        present = {
            mount.source
            for mount in list_mounts(self._host)
            if is_within(mount.target, TARGET_ROOT)
        }
        for dataset in self._layout.mounted_datasets.values():
            if dataset not in present and (only is None or dataset in only):
                await self._host.runner.run(zfs_commands.mount(dataset))
        self.is_mounted = True

    async def snapshots(self, name: str) -> list[str]:
        names = await zfs.list_names(
            self._host, "snapshot", *(pool.name for pool in self._layout.pools)
        )
        return [snapshot for snapshot in names if snapshot.endswith(f"@{name}")]

    async def has_snapshots(self, name: str) -> bool:
        wanted = {f"{dataset}@{name}" for dataset in self._layout.mounted_datasets.values()}
        return wanted <= set(await self.snapshots(name))

    async def destroy_snapshots(self, name: str) -> None:
        holders = {pool_of(snapshot) for snapshot in await self.snapshots(name)}
        for pool in (pool for pool in self._layout.pools if pool.name in holders):
            try:
                await self._host.runner.run(commands.destroy_snapshots(pool, name))
            except CommandFailed as error:
                if "dependent clones" not in error.result.err:
                    raise
                # A state that a rollback has left builds on them, so they only make way.
                stamp = time.strftime("%Y%m%d-%H%M%S")
                for kept in (s for s in await self.snapshots(name) if pool_of(s) == pool.name):
                    await self._host.runner.run(zfs_commands.rename(kept, f"{kept}-{stamp}"))

    async def take_snapshots(self, name: str) -> None:
        await self.destroy_snapshots(name)
        for pool in self._layout.pools:
            await self._host.runner.run(commands.snapshot(pool, name))

    def remove_efi_loaders(self, plan: TargetDisk) -> None:
        """Not those that the owner has put beside them."""
        top = self._host.path(self.efi_folders[plan]) / "EFI"
        for name in self._layout.loader_folders:
            remove_tree(top / name)
        if top.is_dir() and not any(top.iterdir()):
            top.rmdir()

    async def disable_loaders(self) -> None:
        """A copy that is changing or unproven must not be what the firmware starts."""
        await self.open_efi()
        for plan, disk in (await self.disks()).items():
            self.remove_efi_loaders(plan)
            with self._host.path(disk.path).open("rb") as device:
                has_boot_code = any(device.read(BOOT_CODE_BYTES))
            if has_boot_code and not plan.is_shared:
                await self._host.query(*commands.blank_boot_code(disk.path).argv)
                await block.settle(self._host)

    async def release(self) -> None:
        """Unmount and export. Whatever holds on is named, never killed or lazily detached."""
        self.is_mounted = False
        for tries_left in reversed(range(_EXPORT_TRIES)):
            try:
                if any(mount.target == TARGET_ROOT for mount in list_mounts(self._host)):
                    await self._host.runner.run(command("umount", "--recursive", TARGET_ROOT))
                while self._imported:
                    await self._host.runner.run(commands.export(self._imported[-1]))
                    self._imported.pop()
            except CommandFailed as error:
                if not tries_left:
                    holders = some_of(processes.users_of(self._host, TARGET_ROOT))
                    advice = f"It is held by {holders}. End that, then resume." if holders else ""
                    raise Failure(f"{error}\n{advice}".strip()) from None
                await asyncio.sleep(1)
            else:
                await luks.close(self._host, self._layout, self._disks)
                return


def disabling_commands(plan: Plan) -> list[Command]:
    """What `Target.disable_loaders` runs."""
    is_shared = plan.job is not None and any(disk.is_shared for disk in plan.job.disks)
    return [commands.blank_boot_code(disk.path) for disk in plan.erased if not is_shared]


def destroying_commands(layout: Layout, *snapshots: str) -> list[Command]:
    """What `Target.destroy_snapshots` runs."""
    return [
        each
        for name in snapshots
        for each in (
            *(commands.destroy_snapshots(pool, name) for pool in layout.pools),
            zfs_commands.rename(f"CLONED@{name}", f"CLONED@{name}-TIME"),
        )
    ]
