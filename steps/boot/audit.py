"""Follows a boot chain link by link, reading what is there, and says what would mend each fault."""

from collections.abc import AsyncIterator, Iterator

from steps.boot.chain import BootChain, BootPool
from steps.boot.guards import is_ahead
from steps.boot.images import image_of
from steps.boot.kernels import kernel_faults, started_kernel
from steps.boot.loaders import REMOVABLE_LOADER, has_boot_code
from zinstall.model import zfs_commands
from zinstall.model.command import command
from zinstall.model.disk import BlockDevice
from zinstall.model.recovery import Fault, Part, pool_of
from zinstall.planner.boot import menu
from zinstall.planner.boot.guards import LOADER_STAMP
from zinstall.planner.environments.places import START
from zinstall.system import zfs
from zinstall.system.kernels import installed_kernels

_FORMAT = "Format it, which destroys whatever is left on it, of any other system too."
_REINSTALL = "Install GRUB on it again."


async def audit(chain: BootChain) -> list[Fault]:
    if not installed_kernels(chain.system.tree):
        advice = (
            "Mount its boot pool with --boot-pool, or install a kernel from `recover shell`."
            if chain.system.root
            else f"If /boot is not mounted, `zfs mount {chain.environment.boot}` does that."
        )
        return [beyond_repair("initramfs", "There is no kernel in /boot.", advice)]
    faults = []
    if pool := unimported_boot_pool(chain):
        message = f"Nothing imports {pool.name} at boot, so /boot stays empty."
        faults.append(Fault(part="cache", message=message, remedy="Add a unit that does."))
    return [*faults, *await kernel_faults(chain), *await grub_faults(chain)]


def beyond_repair(part: Part, message: str, advice: str) -> Fault:
    return Fault(part=part, message=message, remedy=advice, repairable=False)


def unimported_boot_pool(chain: BootChain) -> BootPool | None:
    tree, pool, units = chain.system.tree, chain.boot_pool, "/etc/systemd/system"
    if pool is None or pool.name == pool_of(chain.environment.root):
        return None
    cache = zfs.pool_cache(tree)
    wanted = (f"{units}/{name}" for name in tree.names(units) if name.endswith(".wants"))
    enabled = [f"{folder}/{name}" for folder in wanted for name in tree.names(folder)]
    texts = [tree.read(path) for path in enabled if tree.path(path).is_file()]
    # A new system has a unit of zinstall's, and nothing else that could know the pool's name.
    names = {pool.guid} if chain.is_new else {pool.guid, pool.name}
    scans = not cache and any(path.endswith("/zfs-import-scan.service") for path in enabled)
    is_imported = (
        pool.guid in (cached.guid for cached in zfs.cached_pools(cache))
        or (scans and not chain.is_new)
        or any("zpool import" in text and names & set(text.split()) for text in texts)
    )
    return None if is_imported else pool


async def grub_faults(chain: BootChain) -> list[Fault]:
    if not chain.uses_grub:
        return []
    return [
        *(Fault(part="grub", message=text, remedy="Write it anew.") for text in menu_faults(chain)),
        *await loader_faults(chain),
        *[fault async for fault in _reading_faults(chain)],
    ]


def menu_faults(chain: BootChain, is_search_judged: bool = True) -> list[str]:
    tree, uuid = chain.system.tree, chain.boot_uuid if is_search_judged else None
    kernels = installed_kernels(tree)
    # One that is held back may have no initramfs to list.
    due = [k for k in kernels[-1:] if k.has_zfs and tree.exists(image_of(k.version))]
    judged = kernels if chain.is_new else dict.fromkeys((*started_kernel(chain), *due))
    return menu.menu_faults(
        tree.read("/boot/grub/grub.cfg"),
        menu.Expected(chain.environment, uuid, is_default=chain.is_new),
        [kernel.version for kernel in judged],
    )


async def efi_trouble(chain: BootChain, partition: BlockDevice) -> str | None:
    """Completes "the EFI partition ..."."""
    if partition.filesystem != "vfat" and partition.path not in chain.efi_mounts:
        return "has no filesystem" if not partition.filesystem else None
    async with chain.efi_folder(partition) as folder:
        if not chain.on_efi(folder, "grubx64.efi"):
            return "has no GRUB"
        if not (chain.system.host.path(folder) / REMOVABLE_LOADER).exists():
            return "lacks the loader that a firmware starts when it has no entry for the disk"
        if chain.needs_shim and not chain.on_efi(folder, "shimx64.efi"):
            return "lacks the signed shim, although Secure Boot is on"
        stamp = chain.system.host.read(f"{folder}/{LOADER_STAMP}")
        if stamp and await _is_behind(chain, stamp):
            return "has missed an upgrade of GRUB or shim"
        stubs = "".join(p.read_text(errors="replace") for p in chain.on_efi(folder, "grub.cfg"))
    searches = bool(stubs) if chain.has_own_layout else "search.fs_uuid" in stubs
    is_astray = searches and (chain.boot_uuid or "") not in stubs
    return "has a GRUB that looks for another /boot" if is_astray else None


async def _is_behind(chain: BootChain, stamp: str) -> bool:
    if chain.loader_versions is None or chain.loader_versions == stamp:
        return False
    may_be_ahead = chain.system.tree.exists(START)
    return not (may_be_ahead and await is_ahead(chain.system, stamp, chain.loader_versions))


async def loader_faults(chain: BootChain) -> list[Fault]:
    faults = {}
    for _, partition in chain.efi_partitions:
        if trouble := await efi_trouble(chain, partition):
            remedy = _REINSTALL if partition.filesystem else f"{_FORMAT} {_REINSTALL}"
            faults[f"The EFI partition {partition.path} {trouble}."] = remedy
    for disk in chain.bios_disks:
        if not has_boot_code(chain.system.host, disk):
            faults[f"{disk.path} has no GRUB for BIOS."] = _REINSTALL
    return [Fault(part="grub", message=text, remedy=remedy) for text, remedy in faults.items()]


async def _reading_faults(chain: BootChain) -> AsyncIterator[Fault]:
    """Has GRUB's own ZFS code read what it must load."""
    system, pool = chain.system, chain.boot_pool
    if not pool or not (chain.has_own_layout or system.tree.exists("/usr/bin/grub-fstest")):
        return
    if chain.is_writable or system.root is None:
        await system.host.query(*zfs_commands.sync(pool.alias).argv)
    for devices in _views(chain, pool):
        await system.host.query("blockdev", "--flushbufs", *devices)
        # Given several disks, it would look for an md array on them.
        disks = ("--root=loop0", f"--diskcount={len(devices)}", *devices)
        for name, in_pool in _loaded_files(chain):
            paths = (in_pool, f"/boot/{name}")
            compare = command("grub-fstest", *disks, "cmp", *paths, root=system.root)
            if not (result := await system.host.runner.run(compare, ok=None)).ok:
                yield beyond_repair(
                    "grub",
                    f"GRUB cannot read /boot/{name} from {pool.name}: {result.err.strip()}",
                    "The pool may have been upgraded beyond GRUB. Install a newer GRUB. Making the "
                    "pool anew also helps, but destroys all that is in it, snapshots too: copy "
                    "that off first.",
                )
                break


def _views(chain: BootChain, pool: BootPool) -> list[list[str]]:
    """Each is a set of members that has to be enough."""
    return [[member] for member in pool.members] if chain.has_own_layout else [[*pool.members]]


def _loaded_files(chain: BootChain) -> Iterator[tuple[str, str]]:
    """By their names in /boot, and GRUB's. One that is missing is another part's fault."""
    tree = chain.system.tree
    for kernel in started_kernel(chain):
        names = (f"vmlinuz-{kernel.version}", f"initrd.img-{kernel.version}")
        paths = {name: f"{chain.environment.grub_prefix}/{name}" for name in names}
        if chain.grub_path:
            paths["grub/grub.cfg"] = f"{chain.grub_path}/grub.cfg"
        yield from (item for item in paths.items() if tree.exists(f"/boot/{item[0]}"))
