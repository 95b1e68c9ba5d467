"""What a system keeps outside its own pools, and what a backup disk is to do with each part."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from zinstall.model.backup import BackupSummary, Replica
from zinstall.model.errors import BadInput
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.job import BackupJob, Original
from zinstall.model.machine import Machine, Mount
from zinstall.model.paths import is_within, is_within_any, lineage
from zinstall.model.text import printable, some_of
from zinstall.planner.source.old_storage import EFI_MOUNTS
from zinstall.planner.storage import disks

Decision = Literal["include", "exclude"]
Decisions = Mapping[str, Decision]
DECRYPTS = "backup-decrypts"

_DEVICE = re.compile(r"/dev/|(PART)?(UUID|LABEL)=|ID=")
# Views of a file or a volume, which is backed up with the filesystem or pool that holds it.
_INSIDE_ANOTHER = re.compile(r"/dev/(loop\d|zd\d|zvol/|zram\d)")
_WITHOUT_OWN_DATA = ("swap", "zfs", "iso9660", "udf", "udf,iso9660", "squashfs", "erofs")
_PASSING = ("/mnt", "/media", "/run", "/tmp")


class OtherData(NamedTuple):
    name: str
    """A pool's name, or a filesystem's mount point."""
    kind: str
    is_present: bool
    used: int | None = None


def other_data(machine: Machine, replicas: Sequence[Replica], *own: str) -> dict[str, OtherData]:
    """`own` names the system's pools."""
    ours = {*own, *(pool.name for replica in replicas for pool in replica.layout.pools)}
    found = [OtherData(pool.name, "pool", False) for pool in machine.zfs.cached]
    found += [OtherData(pool.name, "pool", True, pool.used) for pool in machine.zfs.imported]
    by_name = {data.name: data for data in (*found, *_filesystems(machine, own))}
    return {name: by_name[name] for name in sorted(by_name) if name not in ours}


def _filesystems(machine: Machine, own: Sequence[str]) -> Iterator[OtherData]:
    at_boot = {*machine.mount_units, *(entry.target for entry in machine.fstab)}
    visible = [m for m in machine.mounts if not m.covered and m.filesystem != "autofs"]
    lasting = [
        mount
        for mount in visible
        if _holds_data(mount.source, mount.target, mount.filesystem)
        if mount.target in at_boot or not is_within_any(mount.target, _PASSING)
    ]
    # No stream can bring the top of one of the system's pools.
    lasting += [mount for mount in visible if mount.source in own and mount.target != "/"]
    seen: set[tuple[str, str]] = set()
    for mount in sorted(lasting, key=lambda mount: len(mount.subtree)):
        # Of the views of some files, the widest counts.
        views = [mount.subtree] if _is_subvolume(mount) else lineage(mount.subtree)
        if not any((mount.source, view) in seen for view in views):
            seen.add((mount.source, mount.subtree))
            yield OtherData(mount.target, mount.filesystem, True, mount.used)
    mounted = {mount.target for mount in visible}
    for entry in machine.fstab:
        is_due = "noauto" not in entry.options or "x-systemd.automount" in entry.options
        is_absent = is_due and entry.target.startswith("/") and entry.target not in mounted
        if is_absent and _holds_data(entry.source, entry.target, entry.filesystem):
            yield OtherData(entry.target, entry.filesystem, False)


def _is_subvolume(mount: Mount) -> bool:
    return f"subvol={mount.subtree}" in mount.options


def _holds_data(source: str, target: str, filesystem: str) -> bool:
    is_on_disk = _DEVICE.match(source) and not _INSIDE_ANOTHER.match(source)
    is_own = target in ("/", *EFI_MOUNTS) or is_within(target, "/dev")
    return bool(is_on_disk) and not is_own and filesystem not in _WITHOUT_OWN_DATA


def summaries(machine: Machine, replicas: Sequence[Replica]) -> list[BackupSummary]:
    """Each says what its last backup lacks of the data that the machine has now."""
    originals = (pool for replica in replicas for pool in replica.original.pools.values())
    found = other_data(machine, replicas, *originals)
    return [replica.summary_beside(found) for replica in replicas]


def on_record(job: BackupJob) -> Decisions:
    original = job.replica_of
    return {
        name: "include" if name in original.included else "exclude"
        for name in (*original.included, *original.excluded)
    }


def decided(
    original: Original, found: Mapping[str, OtherData], recorded: Decisions, fresh: Decisions
) -> Original:
    if unknown := sorted(fresh.keys() - {*found, *recorded}):
        raise BadInput(
            f"{some_of(unknown)} is no data pool or other filesystem of this system. "
            f"It has these: {some_of([*found], 20) or 'none'}."
        )
    decisions = {**recorded, **fresh}

    def is_lacking(name: str) -> bool:
        if decisions.get(name) == "include":
            return name not in found or not found[name].is_present
        return name not in decisions

    return original.but(
        included=tuple(sorted(name for name in decisions if decisions[name] == "include")),
        excluded=tuple(sorted(name for name in decisions if decisions[name] == "exclude")),
        lacking=tuple(filter(is_lacking, sorted({*found, *decisions}))),
    )


def other_data_findings(machine: Machine, job: BackupJob) -> Iterator[Finding]:
    original = job.replica_of
    for name in original.taken_along if not job.far else ():
        # A pool's stream is stored as it comes, so only LUKS can cover it.
        is_covered = job.layout.luks or (job.layout.encrypted and name in original.filesystems)
        if not is_covered and is_encrypted_below(machine, name):
            yield blocker(
                DECRYPTS,
                printable(f"{name} is encrypted, and its copy on this disk would not be."),
                "Exclude it, and back it up in another way.",
            )
    if original.taken_along:
        yield note("included", f"The backup also holds {some_of(original.taken_along, 12)}.")
    if original.excluded:
        yield note("excluded", f"You have excluded {some_of(original.excluded, 12)}.")
    if original.lacking:
        message = f"The backup will be incomplete, without {some_of(original.lacking, 12)}."
        yield warning(
            "backup-incomplete", message, lacking_advice(original.included, original.lacking)
        )


def is_encrypted_below(machine: Machine, name: str) -> bool:
    if name.startswith("/"):
        has_locked_folder = any(is_within(folder, name) for folder in machine.encrypted_folders)
        return has_locked_folder or disks.is_encrypted(machine, name)
    pools = (pool for pool in machine.zfs.imported if pool.name == name)
    paths = [path for p in pools for path in (*p.devices, *(m.path for m in p.members))]
    inside = (d for _, volume in machine.devices() if volume.kind == "crypt" for d in volume.tree())
    return any(device.answers_to(path) for device in inside for path in paths)


def lacking_advice(included: Sequence[str], lacking: Sequence[str]) -> str:
    choose = (
        "Choose for each in the wizard, or add `--include NAME` or `--exclude NAME` to "
        "the `zinstall backup` command. The choice is kept."
    )
    absent = [name for name in lacking if name in included]
    if not absent:
        return choose
    again = f"Back up again with {some_of(absent)} imported or mounted, or exclude that."
    return again if len(absent) == len(lacking) else f"{again} {choose}"
