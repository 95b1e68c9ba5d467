"""Plans how one more disk joins a converted system: as a mirror, or in place of a member."""

import re
from collections.abc import Iterable, Iterator

from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.finding import Finding, blocker, gravest_first, note, warning
from zinstall.model.job import AttachJob, Attachment, Packages
from zinstall.model.layout import PoolRole, TargetDisk
from zinstall.model.machine import Machine, Member
from zinstall.model.origin import Origin
from zinstall.model.plan import Plan, Selection
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import size_text, some_of
from zinstall.planner.checks.target import disk_findings
from zinstall.planner.packages import Storage, missing_tools, storage_packages
from zinstall.planner.source.dependent_keys import erased_key_findings
from zinstall.planner.storage import disks
from zinstall.planner.storage.identity import is_member, partitioned_disk, runs_on
from zinstall.planner.storage.partitions import matching_partitions, smallest_match
from zinstall.planner.storage.topology import find_disk, target_disk, unusable

Members = dict[TargetDisk, dict[PoolRole, Member]]
_HARM = {"ONLINE": 0, "DEGRADED": 1}
_BY_HAND = (
    "zinstall attaches disks only to pools whose members it made. `zpool attach` takes any "
    "partition, but overwrites it, and does not make its disk boot."
)


def pool_members(machine: Machine, system: SystemRecord) -> Members | Finding:
    """The system's disks that the pools really have, which an aborted run may have changed."""
    layout = system.layout
    known = [*layout.disks, *system.former_disks]
    found: Members = {}
    for plan in layout.pools:
        pool = next((p for p in machine.zfs.imported if p.name == plan.name), None)
        if pool is None or not pool.members:
            return blocker("pool-missing", f"The pool {plan.name} is not in use.", "Import it.")
        for member in pool.members:
            disk = next((d for d in known if is_member(machine, member, d, plan.role)), None)
            if disk is None:
                message = f"{member.path} was added to {plan.name} by hand."
                return blocker("foreign-member", message, _BY_HAND)
            found.setdefault(disk, {})[plan.role] = member
    if partial := [disk for disk, roles in found.items() if len(roles) < len(layout.pools)]:
        message = f"{partial[0].description} is in only one of the two pools."
        return blocker("foreign-member", message, _BY_HAND)
    return found


def holds_old_system(disk: Disk, origin: Origin) -> bool:
    return any(device.uuid in origin.root_uuids for device in disk.tree())


def old_system_findings(machine: Machine, disk: Disk, origin: Origin) -> Iterator[Finding]:
    yield from erased_key_findings(machine, disk)
    if holds_old_system(disk, origin):
        yield warning(
            "old-system",
            f"{disk.path} holds the system from before the conversion.",
            "Once it is erased, there is no going back to that.",
        )


def probe_findings(machine: Machine) -> list[Finding]:
    return [
        blocker("probe-failed", f"The machine's {probe} could not be read: {cause}", "Mend that.")
        for probe, cause in machine.unknown.items()
    ]


def install_findings(lacking: Iterable[str], may_install: bool) -> Iterator[Finding]:
    if (listed := ", ".join(lacking)) and may_install:
        yield note("install", f"To be installed: {listed}.")
    elif listed:
        yield blocker("packages-missing", f"Missing: {listed}.", "Add --install-missing.")


def _volume_groups(devices: Iterable[BlockDevice]) -> set[str]:
    # The mapper doubles the dashes within a group's name, and puts a single one after it.
    names = (re.match(r"/dev/mapper/((?:[^-]|--)+)", d.path) for d in devices if d.kind == "lvm")
    return {name[1].replace("--", "-") for name in names if name}


def attach_obstacles(machine: Machine, disk: Disk, is_old_system: bool) -> list[str]:
    """The old system's arrays and volumes start by themselves. Idle, they are no obstacle."""
    layers = [device for device in disk.tree() if device.kind not in ("disk", "loop", "part")]
    elsewhere = {d.path: d for other, d in machine.devices() if other is not disk}
    if shared := _volume_groups(layers) & _volume_groups(elsewhere.values()):
        return [
            f"is part of the volume group {some_of(sorted(shared))}, which is on another disk too "
            "(take it out with vgreduce, after pvmove has saved its volumes or lvremove has "
            "destroyed them)"
        ]
    in_tables = [*(e.source for e in machine.fstab), *(e.source for e in machine.crypttab)]
    if (
        not is_old_system
        or any(layer.mountpoints or layer.path in elsewhere for layer in layers)
        or any(layer.answers_to(name) for layer in layers for name in in_tables)
    ):
        return disks.obstacles(machine, disk)

    def bare(device: BlockDevice) -> BlockDevice:
        return device.but(filesystem=None, children=())

    parts = tuple(bare(child) for child in disk.children if child.kind == "part")
    flat = disk.but(filesystem=None, children=parts, held=disk.held and not layers)
    others = (other for other in machine.disks if other is not disk)
    return disks.obstacles(machine.but(disks=(flat, *others)), flat)


def plan_attach(
    machine: Machine,
    system: SystemRecord,
    name: str,
    run_id: str,
    install: bool = False,
    leaving: str | None = None,
) -> Plan:
    """`leaving` names the member that the disk is to replace."""
    outcome = _joining(machine, system, name, run_id, leaving)
    if isinstance(outcome, Finding):
        return Plan(findings=(outcome,), selection=Selection())
    job, disk = outcome
    layout = job.layout
    storage = Storage.planned(layout)
    tools = (package for package in missing_tools(machine, storage).values() if package != "rsync")
    lacking = (
        *tools,
        *(p for p in storage_packages(machine, storage) if p not in machine.packages),
    )
    ashift = int(layout.root_pool.options["ashift"])
    findings = [
        f.but(advice="A pool's ashift cannot change, so choose a disk that suits it.")
        if f.code == "ashift"
        else f
        for f in disk_findings(disk, ashift)
    ]
    findings += [*probe_findings(machine), *install_findings(lacking, install)]
    findings += old_system_findings(machine, disk, system.origin)
    findings.append(_outcome(job))
    return Plan(
        findings=gravest_first(findings),
        selection=Selection(),
        job=job.but(packages=Packages(host=lacking)),
        erased=(disk,),
        kernels=tuple(kernel.version for kernel in machine.kernels),
    )


def _outcome(job: AttachJob) -> Finding:
    if dead := job.attachment.replaces:
        return note("replaces", f"It replaces {dead.description}, which has failed or is missing.")
    if ailing := job.attachment.retires:
        advice = "That stays in the pools until the new disk holds everything."
        return note("replaces", f"It replaces {ailing.description}.", advice)
    return note("mirrors", f"The pools become mirrors of {len(job.layout.disks)} disks.")


def _named_member(machine: Machine, members: Members, name: str) -> TargetDisk | Finding:
    """By its disk, a partition or volume on that, or its serial number."""
    named = [disk for disk, device in machine.devices() if device.answers_to(name)]
    for member, roles in members.items():
        names = (member.serial, *(n for each in roles.values() for n in (each.path, each.guid)))
        if name in names or partitioned_disk(tuple(named[:1]), member):
            return member
    listed = "; ".join(member.description for member in members)
    return blocker("no-member", f"{name} is not in the pools.", f"Their disks are: {listed}.")


def _joining(
    machine: Machine, system: SystemRecord, name: str, run_id: str, leaving: str | None
) -> tuple[AttachJob, Disk] | Finding:
    present = system.layout
    if not runs_on(machine, present):
        return blocker(
            "not-converted",
            "This system is not running from the pools that zinstall made.",
            "Boot the converted system, and attach the disk there.",
        )
    members, disk = pool_members(machine, system), find_disk(machine, name)
    if isinstance(members, Finding):
        return members
    if isinstance(disk, Finding):
        return disk
    is_old_system = holds_old_system(disk, system.origin)
    if reasons := attach_obstacles(machine, disk, is_old_system):
        return unusable(name, reasons)
    # A degraded member still serves reads, and may be the last that does.
    harm = {d: sum(_HARM.get(m.state, 3) for m in roles.values()) for d, roles in members.items()}
    worst = max(harm, key=harm.__getitem__)
    # The only disk of a pool has nothing to be replaced from but itself, so it gets a mirror.
    replaced = worst if harm[worst] and len(members) > 1 else None
    retired = _named_member(machine, members, leaving) if leaving else None
    if isinstance(retired, Finding):
        return retired
    if retired:
        gone = [d for d, roles in members.items() if {m.state for m in roles.values()} - {*_HARM}]
        if gone and retired not in gone:
            message = f"{gone[0].description} has failed or is missing."
            return blocker("other-member", message, "Replace that one first.")
        replaced, retired = (retired, None) if gone else (None, retired)
    elif replaced is None and present.topology.startswith("raidz"):
        return blocker(
            "raidz-whole",
            f"Every member of this {present.topology} is online, so there is none to replace.",
            "To replace a working disk, name it with --replace.",
        )
    model = min(members, key=lambda member: member.partition("rpool").size)
    if disk.size < (least := smallest_match(model)):
        return unusable(
            name,
            [
                f"is too small: {disk.size:,} bytes, where the pools need "
                f"{least:,} ({size_text(least)})"
            ],
        )
    joining = target_disk(disk, matching_partitions(model, disk.size, f"{run_id}/0"))
    # Working disks first: fstab mounts the first one's EFI partition.
    staying = sorted(
        (d for d in members if d is not replaced), key=lambda d: (d == retired, harm[d])
    )
    layout = present.but(
        disks=(*staying, joining),
        topology="mirror" if present.topology == "single" else present.topology,
        firmware=machine.firmware,
        loaders=tuple(f for f in present.loaders if f == "uefi" or joining.sector == 512),
    )
    job = AttachJob(
        layout=layout,
        origin=system.origin.but(rescue=None),
        boot_id=machine.boot_id,
        attachment=Attachment(
            members={
                role: m.guid for role, m in members[replaced or retired or staying[0]].items()
            },
            replaces=replaced,
            retires=retired,
            holds_old_system=is_old_system,
        ),
    )
    return job, disk
