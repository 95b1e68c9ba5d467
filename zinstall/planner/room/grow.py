"""Extending the root pool into the unallocated space behind it."""

from zinstall.model.finding import Finding, blocker, note
from zinstall.model.job import GrowJob
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan, Selection
from zinstall.model.sizes import MIB
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import size_text
from zinstall.planner.room.converted import refusal, sound_members
from zinstall.planner.room.extents import (
    extent_at,
    free_extents,
)
from zinstall.planner.storage.identity import partitioned_disk

_WORTH_GROWING = 16 * MIB


def plan_grow(machine: Machine, system: SystemRecord) -> Plan:
    members, layout = sound_members(machine, system), system.layout
    if isinstance(members, Finding):
        return refusal(members)
    grown, findings = {}, []
    for plan in system.layout.disks:
        root = plan.partition("rpool")
        if (disk := partitioned_disk(machine.disks, plan)) is None:
            continue
        present = next(part for part in disk.partitions if part.partition_uuid == root.guid)
        behind = extent_at(free_extents(disk, [present]), root.start)
        # A partition that was enlarged by hand may still wait for the layers above it.
        size = max(behind.end - root.start if behind else 0, present.size)
        if size >= root.size + _WORTH_GROWING:
            layout = layout.with_disk(plan, plan.with_root_size(size).but(size=disk.size))
            grown[root.guid] = root.size
            message = f"{present.path} grows from {size_text(root.size)} to {size_text(size)}."
            findings.append(note("growth", message))
    if not grown:
        message = "There is no unallocated space behind the root pool."
        advice = "If the disk was enlarged, and `lsblk` does not show that yet, reboot first."
        return refusal(blocker("no-room", message, advice))
    if len(grown) < len(layout.disks):
        findings.append(note("unequal-disks", "The pool gains only what all of its disks have."))
    origin = system.origin.but(rescue=None)
    job = GrowJob(layout=layout, origin=origin, boot_id=machine.boot_id, grown=grown)
    return Plan(findings=tuple(findings), selection=Selection(), job=job)
