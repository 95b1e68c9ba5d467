"""Plans a backup to a dataset on another machine."""

import shlex
from collections.abc import Iterator, Sequence

from zinstall.model.backup import Replica
from zinstall.model.far import PERMISSIONS, FarFacts, FarSide
from zinstall.model.finding import Finding, blocker, gravest_first, note
from zinstall.model.job import BackupJob, Packages
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan, Selection
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import size_text, some_of
from zinstall.planner.attach import install_findings, probe_findings
from zinstall.planner.backup.other_data import (
    DECRYPTS,
    Decision,
    is_encrypted_below,
    other_data,
    other_data_findings,
)
from zinstall.planner.backup.plan import NOT_CONVERTED, Wishes, wished
from zinstall.planner.storage.identity import runs_on


def replica_at(far: FarSide, replicas: Sequence[Replica]) -> Replica | None:
    return next((replica for replica in replicas if replica.name == far.address), None)


def plan_far_backup(
    machine: Machine,
    record: SystemRecord,
    replicas: Sequence[Replica],
    far: FarSide,
    facts: FarFacts,
    run_id: str,
    install: bool,
    wishes: Wishes,
) -> Plan:
    system, known = record.layout, replica_at(far, replicas)
    if not runs_on(machine, system):
        return Plan(findings=(NOT_CONVERTED,), selection=Selection())
    found = other_data(machine, replicas, *(pool.name for pool in system.pools))
    own_end = [pool.name for pool in machine.zfs.imported if pool.guid == facts.pool_guid]
    # A pool that turns up later is not sent out of the house until its owner says so.
    usual: dict[str, Decision] = {
        name: "exclude" if name in own_end else "include"
        for name, data in found.items()
        if data.kind == "pool" and not known
    }
    original = wished(system, known, found, wishes.but(decisions={**usual, **wishes.decisions}))
    lacking = ["sanoid"] * ("syncoid" not in machine.programs)
    job = BackupJob(
        layout=system,
        origin=record.origin.but(rescue=None, has_handover_menu=False),
        boot_id=machine.boot_id,
        packages=Packages(host=tuple(lacking)),
        replica_of=original.but(far=far, tag=original.tag or run_id[:8]),
    )
    findings = [
        *probe_findings(machine),
        *access_findings(job, facts),
        *_content_findings(machine, job, own_end),
        *other_data_findings(machine, job),
        *install_findings(lacking, install),
    ]
    if not known and facts.has_dataset:
        sent = (*original.pools.values(), *original.data_pools)
        size = sum(pool.used or 0 for pool in machine.zfs.imported if pool.name in sent)
        message = f"Up to {size_text(size)} goes to {far.address}, which has "
        findings.append(note("far", f"{message}{size_text(facts.available)} free."))
    return Plan(findings=gravest_first(findings), selection=Selection(), job=job)


def allow_line(far: FarSide, user: str) -> str:
    return shlex.join(("zfs", "allow", "-u", user, PERMISSIONS, far.dataset))


def access_findings(job: BackupJob, facts: FarFacts) -> Iterator[Finding]:
    far = job.far
    assert far
    allowing = [allow_line(far, facts.user)] * (facts.user != "root")
    if not facts.has_dataset:
        creating = shlex.join(("zfs", "create", "-p", "-o", "mountpoint=none", far.dataset))
        advice = "\n  ".join(["Run this there, as root:", creating, *allowing])
        yield blocker("far-dataset", f"{far.host} has no dataset {far.dataset}.", advice)
    elif facts.lacking:
        yield blocker(
            "far-permissions",
            f"On {far.host}, {facts.user} lacks these permissions: {some_of(facts.lacking, 20)}.",
            "\n  ".join(["Run this there, as root:", *allowing]),
        )
    if facts.tag not in (None, job.tag):
        yield blocker(
            "far-taken",
            f"{far.address} holds datasets called rpool or bpool that are not this system's "
            "backups there.",
            "Each system needs a dataset of its own. Name another, or rename those.",
        )


def _content_findings(
    machine: Machine, job: BackupJob, own_end: Sequence[str]
) -> Iterator[Finding]:
    original = job.replica_of
    if circular := {*own_end} & {*original.pools.values(), *original.included}:
        message = f"{job.name} lies in {min(circular)}, which is to be backed up."
        yield blocker("far-is-here", message, "Choose another pool.")
    if original.filesystems:
        yield blocker(
            "far-filesystems",
            f"Only ZFS can be sent over SSH, and {some_of(original.filesystems)} is not.",
            "Exclude it here, and include it on a backup disk.",
        )
    bare = ["This system"] * job.layout.luks
    bare += [pool for pool in original.data_pools if is_encrypted_below(machine, pool)]
    if bare and not original.may_be_clear:
        yield blocker(
            DECRYPTS,
            f"{' and '.join(bare)} is encrypted by LUKS, and would lie unencrypted at {job.name}, "
            "where root could read all of it.",
            "If you trust that machine with it, add --allow-unencrypted.",
        )
    elif job.layout.encryption == "native" and original.is_first_backup:
        yield note(
            "far-raw",
            "Encrypted datasets go as they are, and no key leaves this machine. The other one can "
            "read /boot, the names of the datasets, and any dataset without encryption.",
        )
