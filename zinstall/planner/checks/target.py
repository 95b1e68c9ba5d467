"""What is wrong with the chosen disk, its room included."""

from collections.abc import Iterator

from zinstall.model.answers import Answers
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, blocker, gravest_first, note, warning
from zinstall.model.machine import Machine
from zinstall.model.plan import Layout, Plan, Selection
from zinstall.model.smart import Ashift
from zinstall.model.text import size_text
from zinstall.model.transfer import Survey
from zinstall.planner import disks, pools
from zinstall.planner.partitions import usable_space


def disk_findings(
    machine: Machine, answers: Answers, disk: Disk, ashift: Ashift
) -> Iterator[Finding]:
    if (others := disks.other_systems(disk)) and not answers.target.erase_other_systems:
        yield blocker(
            "other-system",
            f"{disk.path} holds {' and '.join(others)}.",
            "If that is to be erased too, say so in the wizard, or with `erase_other_systems = "
            "true` under [target].",
        )
    if disk.smart and disk.smart.health in ("failing", "warning"):
        verdict = "is failing" if disk.smart.health == "failing" else "shows wear or damage"
        yield warning(
            "disk-health",
            f"{disk.path} {verdict}: {'; '.join(disk.smart.health_notes)}.",
            "Use another disk if you can.",
        )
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
    chosen = answers.pool.ashift
    if chosen != "auto" and 2**chosen < (disk.logical_sector or 512):
        yield blocker(
            "ashift",
            f"ashift {chosen} is smaller than the disk's {disk.logical_sector}-byte sectors.",
            f"Use {ashift.value}.",
        )
    elif chosen != "auto" and chosen < ashift.value:
        yield warning(
            "ashift",
            f"ashift {chosen} is below the detected {ashift.value}, and can never be changed.",
            "Too small a value makes writes slow.",
        )
    taken = pools.taken_pool_names(machine, [disk])
    names = {"name": answers.pool.name, "boot_name": answers.pool.boot_name}
    for key, name in names.items():
        if name in taken:
            free = pools.free_pool_name(name, {*taken, *names.values()})
            yield blocker(
                "pool-name",
                f"There is already a pool called {name} ({taken[name]}).",
                f'Set pool.{key} to "{free}".',
            )


def layout_findings(machine: Machine, layout: Layout, selection: Selection) -> Iterator[Finding]:
    copied = filter(None, map(machine.mount_at, layout.copied_mounts))
    used = sum({mount.number or mount.target: mount.used or 0 for mount in copied}.values())
    used -= machine.boot_used + sum(s.size for s in machine.swaps if s.path in selection.swap_files)
    room = usable_space(layout.disks[0].partition("rpool"))
    # With exclusions this figure says little, and the scan of the files decides.
    if not selection.exclude:
        yield from space_findings(used, room)
    if selection.swap_files or any(
        e.filesystem == "swap" and e.source in layout.retired for e in machine.fstab
    ):
        yield note(
            "no-swap",
            "The old swap space is not carried over, and hibernation is turned off.",
            "For swap on the new system, install systemd-zram-generator.",
        )
    yield note(
        "single-disk", "On one disk, ZFS detects damage but cannot repair it.", "Keep backups."
    )


def survey_findings(layout: Layout, survey: Survey) -> list[Finding]:
    needed = survey.needed - survey.sizes.get("/boot", 0)
    return [
        *space_findings(needed, usable_space(layout.disks[0].partition("rpool"))),
        *survey.findings,
    ]


def with_survey(plan: Plan, survey: Survey) -> Plan:
    """The scan's figures replace the estimate that was made from whole filesystems."""
    if plan.layout is None:
        return plan
    others = (f for f in plan.findings if f.code not in ("too-small", "nearly-full"))
    return plan.but(findings=gravest_first([*others, *survey_findings(plan.layout, survey)]))


def space_findings(needed: int, room: int) -> Iterator[Finding]:
    figures = f"the files need {size_text(needed)}, and the pool holds {size_text(room)}"
    if needed > room:
        yield blocker(
            "too-small",
            f"The target disk is too small: {figures}.",
            "Choose a larger disk, or exclude some paths.",
        )
    elif needed > room * 0.8:
        yield warning(
            "nearly-full",
            f"The pool will be over 80% full: {figures}.",
            "ZFS slows down as it fills.",
        )
