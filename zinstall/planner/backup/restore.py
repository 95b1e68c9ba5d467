"""Plans a restore: the system of one backup, on new disks."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zinstall.model.answers import PoolOptions, Topology
from zinstall.model.disk import Disk
from zinstall.model.errors import BadInput
from zinstall.model.finding import Finding, blocker, gravest_first, note, warning
from zinstall.model.job import BackupSource, Packages, RestoreJob, Restoring
from zinstall.model.layout import LABEL_PREFIX, BootEnvironment, Layout, PoolRole
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan, Selection
from zinstall.model.text import counted, size_text, some_of
from zinstall.planner.attach import install_findings, probe_findings
from zinstall.planner.backup.catalog import Catalog, Offer
from zinstall.planner.backup.replication import is_backup, moment_of, parent_of
from zinstall.planner.checks.target import disk_findings, space_findings
from zinstall.planner.environments.places import state_dataset, with_environments
from zinstall.planner.packages import LOADER_PACKAGES, Storage, missing_tools, uses_dracut
from zinstall.planner.storage import disks, pools
from zinstall.planner.storage.memory import swap_uuid
from zinstall.planner.storage.partitions import (
    SMALLEST_ROOT_POOL,
    root_pool_room,
    similar_partitions,
)
from zinstall.planner.storage.topology import find_disk, target_disk, topologies_for, unusable

_ROLES: tuple[PoolRole, ...] = ("rpool", "bpool")
NO_MIRRORED_SWAP = warning(
    "no-swap",
    "The system lacks mdadm, which mirrors its swap partition, so it is restored without swap.",
    "For swap in memory, install systemd-zram-generator there.",
)


class Order(NamedTuple):
    disks: Sequence[str]
    snapshot: str
    topology: Topology | None = None
    boots_here: bool = False
    install: bool = False


def backup_on(disk: Disk) -> BackupSource | None:
    """The boot pool tells, since its label is never hidden by LUKS."""
    parts = {part.partition_label: part for part in disk.partitions}
    root, boot = (parts.get(LABEL_PREFIX + role) for role in _ROLES)
    if not (root and boot and "-backup" in (boot.label or "")):
        return None
    guids = {"rpool": root.partition_uuid, "bpool": boot.partition_uuid}
    return BackupSource(description=f"the backup disk ({disk.description})", partitions=guids)


def find_backup_disk(machine: Machine, name: str) -> BackupSource:
    """By the disk's name, or by that of a pool on it."""
    named = [
        d for d in machine.disks if any(v.answers_to(name) or v.label == name for v in d.tree())
    ]
    if len(named) == 1 and (source := backup_on(named[0])):
        return source
    present = some_of([disk.stable_path for disk in machine.disks if backup_on(disk)])
    cause = "names several disks" if named[1:] else "is no backup disk of zinstall's"
    raise BadInput(f"{name} {cause}. Attached are these: {present or 'none'}.")


def backup_time(name: str) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment_of(name)))


def plan_restore(machine: Machine, offer: Offer, order: Order, run_id: str) -> Plan:
    catalog, (system, origin) = offer.catalog, (offer.description.layout, offer.description.origin)
    targets = _targets(machine, catalog.source, order)
    if isinstance(targets, Finding):
        return Plan(findings=(targets,), selection=Selection())
    if stop := _snapshot_blocker(catalog, order.snapshot):
        return Plan(findings=(stop,), selection=Selection())
    # What the boot needs depends on the system's packages, and on this machine's ZFS.
    with_it = machine.but(packages=offer.description.packages)
    layout = _new_layout(with_it, offer, order, targets, run_id)
    needs_mdadm = Storage.planned(layout).swap == "partition" and len(targets) > 1
    findings = [NO_MIRRORED_SWAP] * (needs_mdadm and "mdadm" not in with_it.packages)
    tools = {*missing_tools(machine, Storage.planned(layout)).values()} - {"rsync"}
    job = RestoreJob(
        layout=layout.but(swap=None) if findings else layout,
        origin=origin.but(rescue=None, has_handover_menu=False),
        boot_id=machine.boot_id,
        packages=Packages(host=tuple(sorted(tools))),
        restoring=Restoring(
            source=catalog.source,
            snapshot=order.snapshot,
            pools={pool.role: pool.name for pool in system.pools},
            swap=system.swap,
            boots_here=order.boots_here,
        ),
    )
    findings += [
        *probe_findings(machine),
        *install_findings(job.packages.host, order.install),
        *(finding for disk in targets for finding in disk_findings(disk, "auto")),
        *(
            warning("other-backup", f"{disk.path} is a backup disk.", "Its backups are lost.")
            for disk in targets
            if backup_on(disk)
        ),
        *_size_findings(catalog, job),
        *_boot_findings(with_it, job),
        *_content_findings(offer, job),
    ]
    return Plan(
        findings=gravest_first(findings),
        selection=Selection(),
        job=job,
        erased=targets,
        kernels=("KERNEL",),
    )


def restore_obstacles(machine: Machine, source: BackupSource, disk: Disk) -> list[str]:
    if {part.partition_uuid for part in disk.partitions} & {*source.partitions.values()}:
        return ["holds the backup"]
    return disks.obstacles(machine, disk)


def _targets(machine: Machine, source: BackupSource, order: Order) -> tuple[Disk, ...] | Finding:
    found: list[Disk] = []
    for name in order.disks:
        if isinstance(disk := find_disk(machine, name), Finding):
            return disk
        if reasons := ["is named twice"] * (disk in found) + restore_obstacles(
            machine, source, disk
        ):
            return unusable(name, reasons)
        found.append(disk)
    if order.topology and order.topology not in (suitable := topologies_for(len(found))):
        message = f"A {order.topology} cannot be made of {counted(len(found), 'disk')}."
        return blocker("topology", message, f"With that many, it can be {' or '.join(suitable)}.")
    return tuple(found)


def _snapshot_blocker(catalog: Catalog, snapshot: str) -> Finding | None:
    """One that no backup took may be of only a part of the system."""
    if snapshot in catalog.backups:
        return None
    wanted = (copy for role in _ROLES for copy in catalog.system(role, catalog.backups[-1]))
    if lacking := [copy.path for copy in wanted if not copy.snapshot(snapshot)]:
        message = f"{snapshot} is not of the whole system: it lacks {some_of(lacking)}."
        return blocker("part-only", message, "Choose a backup. `zinstall fetch` gets its files.")
    return None


def _new_layout(
    machine: Machine, offer: Offer, order: Order, targets: Sequence[Disk], run_id: str
) -> Layout:
    catalog, system = offer.catalog, offer.description.layout
    wanted = {pool.name: pool.name for pool in system.pools}
    names = pools.free_pool_names(wanted, pools.taken_pool_names(machine, targets))
    present = {
        f"{names[pool.name]}/{copy.path}"
        for pool in system.pools
        for copy in catalog.system(pool.role, order.snapshot)
    }
    ashift = max(disks.ashift_of(disk).value for disk in targets)
    boot, root = pools.plan_pools(machine, PoolOptions(), targets, ashift, is_from_backup=True)
    planned = tuple(
        target_disk(disk, similar_partitions(system.disks[0], disk.size, f"{run_id}/{number}"))
        for number, disk in enumerate(targets)
    )
    # The layout in a backup disk has only those that the disk itself could start.
    installed = (kind for kind, package in LOADER_PACKAGES.items() if package in machine.packages)
    suits_bios = {disk.sector for disk in planned} == {512}
    loaders = tuple(f for f in sorted({*system.loaders, *installed}) if f == "uefi" or suits_bios)
    layout = system.with_pool_names(names)
    layout = layout.but(
        disks=planned,
        root_pool=layout.root_pool.but(options=root.options),
        boot_pool=layout.boot_pool.but(options=boot.options),
        topology=order.topology or topologies_for(len(targets))[0],
        swap=system.swap and system.swap.but(uuid=swap_uuid(run_id)),
        firmware=machine.firmware if machine.firmware in loaders else system.firmware,
        loaders=loaders,
        initramfs="dracut" if uses_dracut(machine) else "initramfs-tools",
    )
    own = catalog.environment(order.snapshot)
    roots = (f"{parent_of(name or '')}/{own}" for name in layout.environment)
    layout = layout.with_environment(BootEnvironment(*roots))
    if state_dataset(layout.root_pool.name) in present:
        layout = with_environments(layout)
    return layout.but(datasets=tuple(d for d in layout.datasets if d.name in present))


def _size_findings(catalog: Catalog, job: RestoreJob) -> Iterator[Finding]:
    for disk in job.disks:
        if (last := disk.partition("rpool")).end > disk.size:
            least = size_text(last.start + SMALLEST_ROOT_POOL)
            yield unusable(disk.device, [f"is too small: this layout needs {least} at the least"])
            return
    needed = sum(stream.size for stream in catalog.streams("rpool", job.restoring.snapshot))
    for finding in space_findings(needed, root_pool_room(job.layout)):
        yield finding.but(advice="Choose larger disks.") if finding.level == "blocker" else finding


def _boot_findings(machine: Machine, job: RestoreJob) -> Iterator[Finding]:
    layout = job.layout
    if not machine.zfs.version:
        yield blocker("no-zfs", "This system has no ZFS.", "`zinstall get-zfs` installs it.")
    elif pools.parse_version(machine.zfs.version) < pools.system_zfs(machine):
        yield warning(
            "older-zfs",
            f"The ZFS here, {machine.zfs.version}, is older than that of the system in the backup.",
            "If a dataset uses a newer feature, the restore stops there.",
        )
    if machine.firmware not in layout.loaders:
        found = blocker if job.restoring.boots_here or not layout.loaders else warning
        yield found(
            "firmware",
            f"The system has no GRUB that {machine.firmware.upper()} could start from these disks.",
            "Switch the firmware to the other way of booting, or use the disks in another machine.",
        )
    elif machine.secure_boot:
        yield warning(
            "secure-boot",
            "Secure Boot is on. The system starts only if this firmware knows the key of its ZFS.",
            "On another machine than its own, turn Secure Boot off until you have enrolled that.",
        )


def _content_findings(offer: Offer, job: RestoreJob) -> Iterator[Finding]:
    catalog, snapshot = offer.catalog, job.restoring.snapshot
    taken = next(s for c in catalog.pools["rpool"].values() if (s := c.snapshot(snapshot)))
    made = f", made {backup_time(snapshot)}" * is_backup(taken)
    yield note(
        "restores",
        f"It restores {snapshot}{made}, from {catalog.source.description}, which is only read.",
        "Other snapshots and boot environments stay in the backup.",
    )
    absent = offer.description.layout.mounted_datasets.keys() - job.layout.mounted_datasets.keys()
    if absent:
        message = f"That backup has no dataset for {some_of(sorted(absent), 12)}."
        yield warning("absent", message, "It was excluded, renamed or destroyed, or made later.")
    copies = (copy for role in _ROLES for copy in catalog.system(role, snapshot))
    if any(copy.snapshots[-1].name != snapshot for copy in copies):
        yield warning(
            "later-backups",
            "The destination also has later snapshots, if only of a backup that was cut short.",
            "Make the restored system's first backup by hand, since it asks what becomes of those.",
        )
    if any(holder in catalog.pools["rpool"] for holder in catalog.holders):
        message = "The data pools and other filesystems in the backup are not restored."
        yield note(
            "included", message, "If they are lost too, the manual says how to get them back."
        )
    if job.layout.root_pool.name != (old := job.restoring.pools["rpool"]):
        message = (
            f"There is a pool called {old} here, so the new one is {job.layout.root_pool.name}."
        )
        yield warning("pool-name", message, f"Change any script of your own that names {old}.")
