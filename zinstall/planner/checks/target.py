"""What is wrong with the chosen disks, their room included."""

from collections.abc import Iterator, Sequence
from typing import Literal

from zinstall.model.answers import Answers
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, blocker, gravest_first, note, warning
from zinstall.model.job import Job
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan, Selection
from zinstall.model.survey import Survey
from zinstall.model.text import size_text
from zinstall.planner.checks.datasets import creation_findings, own_room, quota_findings
from zinstall.planner.room.fitting import estimate_findings, fitting_findings
from zinstall.planner.storage import disks, pools
from zinstall.planner.storage.erasing import FAILING, OTHER_SYSTEM, is_failing
from zinstall.planner.storage.naming import COUNTER_NAMES
from zinstall.planner.storage.partitions import root_pool_room
from zinstall.planner.storage.topology import LEAST_DISKS
from zinstall.planner.text.advice import single_disk_findings


def health_findings(disk: Disk) -> Iterator[Finding]:
    signs = "; ".join(disk.smart.health_notes) if disk.smart else ""
    if is_failing(disk):
        yield blocker(FAILING, f"{disk.path} is failing: {signs}.", "Use another disk.")
    elif disk.smart and disk.smart.health == "warning":
        message = f"{disk.path} shows wear or damage: {signs}."
        yield warning("disk-health", message, "Use another disk if you can.")


def other_system_findings(disk: Disk) -> Iterator[Finding]:
    if others := disks.other_systems(disk):
        # Without its table, it stands for some of its partitions.
        parts = [] if disk.table else [part.path for part in disk.partitions]
        message = f"{' or '.join(parts) or disk.path} holds {' and '.join(others)}."
        yield blocker(OTHER_SYSTEM, message, "Use another disk.")


def disk_findings(disk: Disk, chosen: Literal["auto"] | int) -> Iterator[Finding]:
    ashift = disks.ashift_of(disk)
    yield from other_system_findings(disk)
    yield from health_findings(disk)
    if disk.kind == "loop":
        yield warning(
            "loop-device",
            f"{disk.path} is an image file.",
            "Only a virtual machine can boot from it.",
        )
    if ashift.sector_mismatch:
        yield warning(
            "sector-mismatch",
            f"{disk.path} and its adapter disagree about the sector size.",
            "Its partitions will not be found on another port. Connect it the way it will stay.",
        )
    if chosen != "auto" and 2**chosen < (disk.logical_sector or 512):
        yield blocker(
            "ashift",
            f"ashift {chosen} is too small for {disk.path}, with its {disk.logical_sector}-byte "
            "sectors.",
            f"Use {ashift.value}.",
        )
    elif chosen != "auto" and chosen < ashift.value:
        yield warning(
            "ashift",
            f"ashift {chosen} is below the {ashift.value} detected for {disk.path}, and can never "
            "be changed.",
            "Too small a value makes writes slow.",
        )


def pool_name_findings(
    machine: Machine, answers: Answers, targets: Sequence[Disk]
) -> Iterator[Finding]:
    taken = pools.taken_pool_names(machine, targets)
    names = {"name": answers.pool.name, "boot_name": answers.pool.boot_name}
    for key, name in names.items():
        if name in COUNTER_NAMES:
            yield blocker(
                "pool-name",
                f"A pool called {name} could not report its state: ZFS has counters of that name.",
                f"Choose another pool.{key}.",
            )
        elif name in taken:
            free = pools.free_pool_name(name, {*taken, *names.values()})
            yield blocker(
                "pool-name",
                f"There is already a pool called {name} ({taken[name]}).",
                f'Set pool.{key} to "{free}".',
            )


def layout_findings(machine: Machine, job: Job, selection: Selection) -> Iterator[Finding]:
    layout = job.layout
    copied = filter(None, map(machine.mount_at, job.origin.copied_mounts))
    used = sum({mount.number or mount.target: mount.used or 0 for mount in copied}.values())
    used -= machine.boot_used + sum(s.size for s in machine.swaps if s.path in selection.swap_files)
    # With exclusions or snapshots this figure says little, and the scan of the files decides.
    is_telling = not selection.exclude and not machine.subvolumes
    if is_telling and layout.disks[0].is_shared:
        yield from estimate_findings(layout, used)
    elif is_telling:
        yield from space_findings(used, root_pool_room(layout))
    yield from creation_findings(layout)
    yield from quota_findings(layout, {})
    if layout.swap:
        yield note("hibernation", "Hibernation is turned off, since waking can damage a pool.")
    elif selection.swap_files or any(
        e.filesystem == "swap" and e.source in job.origin.retired for e in machine.fstab
    ):
        yield note(
            "no-swap",
            "The old swap space is not carried over, and hibernation is turned off.",
            "For swap on the new system, choose a partition or zram.",
        )
    if features := layout.root_pool.options.get("compatibility"):
        yield note(
            "older-zfs",
            f"The rescue system's ZFS is newer, so the pool keeps to the features of {features}.",
            f"After an upgrade, `zpool set compatibility=off {layout.root_pool.name}` lifts that.",
        )
    if len(layout.disks) == 1:
        yield from single_disk_findings(machine, layout, selection.mounts)
    yield from _redundancy_findings(layout)


def _redundancy_findings(layout: Layout) -> Iterator[Finding]:
    sizes = [disk.size for disk in layout.disks]
    if min(sizes) < max(sizes) * 0.99:
        yield warning(
            "unequal-disks",
            f"The disks differ in size, so each counts as {size_text(min(sizes))}.",
            f"{size_text(sum(sizes) - min(sizes) * len(sizes))} stays unused.",
        )
    if layout.topology.startswith("raidz") and len(sizes) == LEAST_DISKS[layout.topology]:
        yield note(
            "narrow-raidz",
            f"On {len(sizes)} disks, a mirror holds as much as {layout.topology}, and is faster.",
        )


def survey_findings(layout: Layout, survey: Survey) -> list[Finding]:
    needed = survey.needed - survey.sizes.get("/boot", 0) + len(layout.datasets) * own_room(layout)
    return [
        *(
            fitting_findings(layout, needed, survey)
            if layout.disks[0].is_shared
            else space_findings(needed, root_pool_room(layout))
        ),
        *quota_findings(layout, survey.sizes),
        *survey.findings,
    ]


def with_survey(plan: Plan, survey: Survey) -> Plan:
    """The scan's figures replace the estimate that was made from whole filesystems."""
    if plan.layout is None:
        return plan
    others = (f for f in plan.findings if f.code not in ("too-small", "nearly-full", "quota"))
    return plan.but(findings=gravest_first([*others, *survey_findings(plan.layout, survey)]))


def space_findings(needed: int, room: int) -> Iterator[Finding]:
    figures = f"the files need {size_text(needed)}, and the pool holds {size_text(room)}"
    if needed > room:
        yield blocker(
            "too-small",
            f"The target is too small: {figures}.",
            "Choose more room, or exclude some paths.",
        )
    elif needed > room * 0.8:
        yield warning(
            "nearly-full",
            f"The pool will be over 80% full: {figures}.",
            "ZFS slows down as it fills.",
        )
