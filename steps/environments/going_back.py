"""Making a saved state the one that boots. Until the last write, the present one does."""

import re
import uuid
from pathlib import Path

from steps.boot import loaders
from steps.boot.guards import guard_files, write_files
from steps.boot.kernels import initramfs_tool
from steps.boot.pool_files import IMPORT_UNIT, MOUNT_CACHES
from steps.boot.renewal import renew_images
from steps.common.system_record import awaits_commit
from steps.environments.comparing import package_changes
from steps.environments.store import Store, viewed
from zinstall.model import zfs_commands
from zinstall.model.backup import OWN
from zinstall.model.command import command
from zinstall.model.data_places import ALL_DATA_PLACES, SYSTEM_FOLDERS
from zinstall.model.environments import Rollback, Start
from zinstall.model.errors import Failure, Refused
from zinstall.model.layout import BootEnvironment, Layout
from zinstall.model.paths import GRUB_FOLDER, STATE_FOLDER, enclosing
from zinstall.model.recovery import pool_of
from zinstall.model.text import Say
from zinstall.planner.boot import boot_modes, tables
from zinstall.planner.environments import places, states
from zinstall.planner.recovery.left_states import clone_properties
from zinstall.probe.datasets import probe_datasets
from zinstall.system import zfs
from zinstall.system.chroot import chroot_mounts
from zinstall.system.installation import Installation
from zinstall.system.mounts import mounted
from zinstall.system.tree import Tree

_LIBRARIES = "/lib/x86_64-linux-gnu"
_WITH_SQLITE = ("/var/lib", "/opt")
_OF_ONE_DATASET = re.compile(r".*(quota|reservation|_limit)")


async def weigh(store: Store, name: str, once: bool = False) -> Rollback:
    """Refuses a state that would not boot. Changes nothing."""
    roots, boots = await store.halves()
    state = await store.with_kernel(states.find_state(store.states_of(roots, boots), name))
    wanted = f"{store.layout.os_name}-{state.snapshot}"
    rollback = Rollback(
        state=state,
        once=once,
        leaves=store.name,
        becomes=states.free_name(wanted, roots | boots) if state.snapshot else state.environment,
        sets_up=not store.is_set_up and not store.system.root and not state.running,
    )
    if state.running:
        return rollback
    mounts = {mount.target for mount in store.system.mounts() if mount.filesystem == "zfs"}
    async with store.opened(state.path) as then, store.opened(store.name) as now:
        if cause := state.why_not or await _obstacle(store, Tree(store.host.path(then))):
            advice = "`zinstall versions PATH` can fetch files from it."
            raise Refused(f"{state.name} would not boot. {cause} {advice}")
        return rollback.but(
            packages=await package_changes(store.host, then, now),
            data=data_in(store.host.path(now)),
            untouched=tuple(sorted(mounts - {"/", "/boot", GRUB_FOLDER, STATE_FOLDER})),
        )


def data_in(root: Path) -> dict[str, str]:
    """`root` has the root dataset alone, so the mount points in it are empty."""
    others = (f"/{path.name}" for path in root.iterdir() if path.name not in SYSTEM_FOLDERS)
    kinds = dict.fromkeys(sorted(others), "not part of Debian") | ALL_DATA_PLACES
    tree = Tree(root)
    folders = {place: kind for place, kind in kinds.items() if not tree.entry(place).is_symlink()}
    found = {place: kind for place, kind in folders.items() if _has_files(tree.path(place))}
    for database in (p for top in _WITH_SQLITE for p in tree.path(top).rglob("*.sqlite*")):
        place = f"/{database.parent.relative_to(root)}"
        if database.suffix in (".sqlite", ".sqlite3") and not enclosing(place, found):
            found[place] = "SQLite"
    return found


def _has_files(folder: Path) -> bool:
    return folder.is_dir() and any(not path.is_dir() for path in folder.rglob("*"))


async def _obstacle(store: Store, then: Tree) -> str:
    def volumes(tree: Tree) -> set[str]:
        return set(re.findall(r"(?m)^zinstall-[0-9a-f]{8}", tree.read("/etc/crypttab")))

    if store.record.boot_guid not in then.read(f"/etc/systemd/system/{IMPORT_UNIT}"):
        return "It was set up for other pools, as a backup's are before it takes over."
    if volumes(then) != volumes(store.system.tree):
        return states.outgrown_text("luks")
    # Its programs may not run on this machine, but the library has the names of all its features.
    names = [name for name in then.names(_LIBRARIES) if name.startswith("libzfs.so")]
    if not names:
        return "It has no ZFS."
    library = then.path(f"{_LIBRARIES}/{names[-1]}").read_bytes()
    features = await zfs.enabled_features(store.host, pool_of(store.present.root))
    unknown = (name for name in features if f"{name}\0".encode() not in library)
    return next(map(states.outgrown_text, unknown), "")


async def go_to(store: Store, rollback: Rollback, say: Say) -> None:
    async with store.locked():
        name = rollback.becomes
        if rollback.state.snapshot:
            say(f"Making the boot environment {name}.")
            await _clone(store, rollback.state.path, name)
        if name != store.name:
            await _prepare(store, name, say)
        pool, root = pool_of(store.present.root), store.pair(name)[0]
        await store.run(zfs_commands.sync(pool))
        await store.save_start(_next_start(store.start(), name, rollback.once))
        if not rollback.once:
            await store.run(zfs_commands.set_boot_dataset(pool, root))
            store.system.tree.remove(places.NEWS)
    await store.refresh_menu()


def _next_start(present: Start, name: str, once: bool) -> Start:
    if name == present.start:
        return present.but(once="")
    return present.but(once=name, once_token=str(uuid.uuid4())) if once else Start(start=name)


async def _clone(store: Store, path: str, name: str) -> None:
    """The root first, since that lists it: what a cut leaves can then be seen and destroyed."""
    for snapshot, clone in zip(store.pair(path), store.pair(name), strict=True):
        dataset = snapshot.partition("@")[0]
        stored = await probe_datasets(store.host, dataset, store.system.root or "")
        properties = {
            key: value
            for key, value in clone_properties(stored[""]).items()
            if not key.startswith(OWN) and not _OF_ONE_DATASET.fullmatch(key)
        }
        await store.run(zfs_commands.clone(snapshot, clone, properties | places.MOUNTED_BY_SCRIPT))


async def _prepare(store: Store, name: str, say: Say) -> None:
    """What describes the disks and pools has to be as they are now. Safe to repeat."""
    host, now, (root, boot) = store.host, store.system.tree, store.pair(name)
    at_home = (f"{parent}/{name}" for parent in places.parents(store.layout.environment))
    layout = store.layout.with_environment(BootEnvironment(*at_home))
    async with viewed(host, root, writable=True) as folder:
        system = Installation(host, folder)
        tree = system.tree
        caches = [f"{MOUNT_CACHES}/{pool}" for pool in now.names(MOUNT_CACHES)]
        for path in filter(now.exists, (*caches, zfs.POOL_CACHE)):
            tree.write(path, now.read(path))
        if layout.disks[0].partition("efi").guid not in (fstab := tree.read("/etc/fstab")):
            tree.write("/etc/fstab", tables.with_own_mounts(fstab, layout))
            if crypttab := tree.read("/etc/crypttab"):
                tree.write("/etc/crypttab", tables.with_own_volumes(crypttab, layout))
        tree.remove(loaders.ROOT_DROP_IN)
        if not awaits_commit(now):
            tree.remove(boot_modes.NOTICE)
        async with mounted(host, boot, system.outside("/boot"), "-t", "zfs", "-o", "zfsutil"):
            if not tree.exists(places.ENTRY):
                say(f"{name} is from before boot environments, so its boot is set up for them.")
                await _equip(store, system, layout, say)
    await store.run(zfs_commands.set_properties(boot, places.MOUNTED_BY_SCRIPT))


async def _equip(store: Store, system: Installation, layout: Layout, say: Say) -> None:
    tree = system.tree
    assert system.root
    layout = layout.but(initramfs=initramfs_tool(tree))
    write_files(tree, guard_files(layout))
    loaders.write_grub_defaults(tree, layout, store.record.origin)
    # Their own datasets are not mounted here, and the tools need them.
    for folder in (GRUB_FOLDER, "/var/tmp"):
        tree.make_folder(folder)
    async with chroot_mounts(store.host, system.root):
        await renew_images(system, store.record, layout, say)
        # Only for the entry that it writes on the way.
        await store.run(command("grub-mkconfig", root=system.root))
    if not tree.exists(places.ENTRY):
        raise Failure("None of its kernels can start it, so the boot stays as it was.")
