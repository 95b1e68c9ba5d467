"""Plans a backup: onto a disk that is erased for it, or onto one that has an earlier backup."""

import re
from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from zinstall.model.backup import Replica
from zinstall.model.base import Frozen
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, blocker, gravest_first, note
from zinstall.model.job import BackupJob, Original, Packages
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan, Selection
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import size_text
from zinstall.planner.attach import install_findings, old_system_findings, probe_findings
from zinstall.planner.backup.other_data import (
    Decisions,
    OtherData,
    decided,
    on_record,
    other_data,
    other_data_findings,
)
from zinstall.planner.checks.target import disk_findings, health_findings, space_findings
from zinstall.planner.packages import Storage, missing_tools
from zinstall.planner.storage import disks, pools
from zinstall.planner.storage.identity import partitioned_disk, runs_on
from zinstall.planner.storage.memory import swap_uuid
from zinstall.planner.storage.partitions import (
    SMALLEST_ROOT_POOL,
    root_pool_room,
    similar_partitions,
)
from zinstall.planner.storage.topology import find_disk, target_disk, unusable

NOT_CONVERTED = blocker(
    "not-converted",
    "This system is not running from the pools that zinstall made.",
    "Boot the converted system, and make the backup there.",
)


class Wishes(Frozen):
    """What is to change about a destination's backups. The rest stays as it was."""

    decisions: Decisions = Field(default_factory=dict)
    history: Mapping[str, int] = Field(default_factory=dict)
    rate: int | None = None
    may_be_clear: bool = False


def replica_on(disk: Disk, replicas: Sequence[Replica]) -> Replica | None:
    on_disks = (replica for replica in replicas if replica.job.disks)
    return next((r for r in on_disks if partitioned_disk((disk,), r.job.disks[0])), None)


def wished(
    system: Layout, known: Replica | None, found: Mapping[str, OtherData], wishes: Wishes
) -> Original:
    before = known.original if known else Original(pools={})
    original = before.but(
        pools={pool.role: pool.name for pool in system.pools},
        swap=system.swap,
        is_first_backup=known is None,
        history=before.history.but(**wishes.history),
        rate=before.rate if wishes.rate is None else wishes.rate,
        may_be_clear=before.may_be_clear or wishes.may_be_clear,
        changes_passphrase=bool(known and known.has_earlier_passphrase and not known.job.far),
    )
    return decided(original, found, on_record(known.job) if known else {}, wishes.decisions)


def plan_backup(
    machine: Machine,
    record: SystemRecord,
    replicas: Sequence[Replica],
    name: str,
    run_id: str,
    install: bool = False,
    wishes: Wishes | None = None,
) -> Plan:
    system = record.layout
    disk = find_disk(machine, name) if runs_on(machine, system) else NOT_CONVERTED
    if isinstance(disk, Finding):
        return Plan(findings=(disk,), selection=Selection())
    findings = probe_findings(machine)
    known = replica_on(disk, replicas)
    found = other_data(machine, replicas, *(pool.name for pool in system.pools))
    original = wished(system, known, found, wishes or Wishes())
    if known:
        job = known.job.but(replica_of=original, boot_id=machine.boot_id)
        findings += health_findings(disk)
    elif reasons := disks.obstacles(machine, disk):
        return Plan(findings=(unusable(name, reasons),), selection=Selection())
    else:
        job = BackupJob(
            layout=_replica_layout(machine, system, replicas, disk, run_id),
            origin=record.origin.but(rescue=None, has_handover_menu=False),
            boot_id=machine.boot_id,
            replica_of=original,
        )
        findings += _new_disk_findings(machine, job, disk)
        findings += _size_findings(machine, job, disk, [found[n] for n in original.taken_along])
    findings += other_data_findings(machine, job)
    tools = set() if known else {*missing_tools(machine, Storage.planned(job.layout)).values()}
    lacking = sorted(tools - {"rsync"}) + ["sanoid"] * ("syncoid" not in machine.programs)
    lacking += ["rsync"] * bool(original.filesystems and "rsync" not in machine.programs)
    return Plan(
        findings=gravest_first([*findings, *install_findings(lacking, install)]),
        selection=Selection(),
        job=job.but(packages=Packages(host=tuple(lacking))),
        erased=() if known else (disk,),
    )


def _replica_layout(
    machine: Machine, system: Layout, replicas: Sequence[Replica], disk: Disk, run_id: str
) -> Layout:
    taken = {*pools.taken_pool_names(machine, [disk])}
    taken |= {
        pool.name for replica in replicas if replica.job.disks for pool in replica.layout.pools
    }
    # A replica that has taken over gets backups of its own.
    wanted = {p.name: re.sub(r"-backup\d*$", "", p.name)[:50] + "-backup" for p in system.pools}
    names = pools.free_pool_names(wanted, taken)
    ashift = disks.ashift_of(disk).value
    system = system.with_pool_names(names)
    root_pool, boot_pool = (pools.fitted_to(pool, disk, ashift) for pool in system.pools)
    joining = target_disk(disk, similar_partitions(system.disks[0], disk.size, f"{run_id}/0"))
    return system.but(
        disks=(joining,),
        root_pool=root_pool,
        boot_pool=boot_pool,
        topology="single",
        swap=system.swap and system.swap.but(uuid=swap_uuid(run_id)),
        firmware=machine.firmware,
        loaders=tuple(f for f in system.loaders if f == "uefi" or joining.sector == 512),
    )


def _new_disk_findings(machine: Machine, job: BackupJob, disk: Disk) -> Iterator[Finding]:
    yield from disk_findings(disk, "auto")
    yield from old_system_findings(machine, disk, job.origin)
    yield note(
        "replica",
        f"The disk gets the pools {job.layout.root_pool.name} and {job.layout.boot_pool.name}.",
        "It boots only after `zinstall recover repair`, and so can stay plugged in.",
    )


def _size_findings(
    machine: Machine, job: BackupJob, disk: Disk, included: Sequence[OtherData]
) -> Iterator[Finding]:
    last = job.layout.disks[0].partition("rpool")
    original = job.replica_of.pools["rpool"]
    used = next((pool.used for pool in machine.zfs.imported if pool.name == original), None)
    if last.start + last.size > disk.size:
        least = size_text(last.start + SMALLEST_ROOT_POOL)
        yield unusable(disk.path, [f"is too small: the same layout needs {least} at the least"])
    else:
        needed = (used or 0) + sum(data.used or 0 for data in included)
        advice = f"Choose a larger disk{', or include less' * bool(included)}."
        yield from (
            f.but(advice=advice) for f in space_findings(needed, root_pool_room(job.layout))
        )
