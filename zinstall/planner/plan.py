"""The planner's entry: a Machine and Answers in, a Plan out."""

from zinstall.model.answers import Answers
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, blocker, gravest_first
from zinstall.model.job import ConvertJob, Packages
from zinstall.model.layout import Layout
from zinstall.model.machine import Firmware, Machine
from zinstall.model.origin import Origin, RescueSource
from zinstall.model.plan import Plan, Selection
from zinstall.model.sizes import parse_size
from zinstall.model.text import size_text
from zinstall.planner.boot.changes import plan_changes
from zinstall.planner.boot.kernel_line import kernel_line_findings
from zinstall.planner.checks.boot import conversion_findings, removable_by_default
from zinstall.planner.checks.choices import choice_findings
from zinstall.planner.checks.datasets import unfit_options
from zinstall.planner.checks.encryption import encryption_findings, followed_findings
from zinstall.planner.checks.machine import machine_findings, unread_findings, unsupported_system
from zinstall.planner.checks.source import selection_findings, stranded_stores
from zinstall.planner.checks.target import disk_findings, layout_findings, pool_name_findings
from zinstall.planner.defaults import settled
from zinstall.planner.environments.places import with_environments
from zinstall.planner.packages import (
    LOADER_PACKAGES,
    Storage,
    missing_packages,
    package_findings,
    tool_findings,
    uses_dracut,
)
from zinstall.planner.room.checks import find_shared_disk
from zinstall.planner.room.plan import Placed, plan_room
from zinstall.planner.source import leftovers, mounts
from zinstall.planner.source.dependent_keys import erased_key_findings
from zinstall.planner.source.old_storage import OldStorage
from zinstall.planner.source.old_swap import listed_swap, lost_swap
from zinstall.planner.storage import disks
from zinstall.planner.storage.datasets import plan_datasets
from zinstall.planner.storage.identity import root_uuid
from zinstall.planner.storage.memory import plan_swap
from zinstall.planner.storage.partitions import plan_partitions, smallest_disk
from zinstall.planner.storage.pools import plan_pools
from zinstall.planner.storage.topology import find_targets, target_disk


def make_plan(machine: Machine, answers: Answers, run_id: str) -> Plan:
    """`run_id` seeds the partition GUIDs, so the plan that was reviewed is the one that runs."""
    selection = mounts.select(machine, answers.source)
    if unsupported := unsupported_system(machine):
        return Plan(findings=(unsupported,), selection=selection)
    if unread := unread_findings(machine):
        return Plan(findings=unread, selection=selection)
    selection = selection.but(
        dropped_options=unfit_options(machine, answers, selection.mounts),
        hidden_stores=tuple(store.path for store in stranded_stores(machine, selection)),
    )
    given, answers = answers, settled(machine, answers, selection)
    packages = missing_packages(machine, Storage.chosen(answers), answers.upkeep)
    findings = [
        *machine_findings(machine),
        *choice_findings(machine, answers, selection),
        *selection_findings(machine, answers, selection),
        *encryption_findings(machine, answers, selection),
        *followed_findings(machine, given, selection),
        *tool_findings(machine, Storage.chosen(answers)),
        *package_findings(packages, answers.prerequisites.install),
    ]
    swap = plan_swap(machine, answers.swap, run_id)
    swap_room = swap.size if swap and swap.kind == "partition" else 0
    place = _on_a_shared_disk if answers.target.shares_disk else _on_whole_disks
    placed = place(machine, answers, selection, swap_room, run_id)
    if isinstance(placed, Finding):
        return Plan(findings=gravest_first([placed, *findings]), selection=selection)
    targets = placed.present
    findings = [f for f in findings if f.code != "battery" or not placed.room]

    ashift = max(map(disks.ashift_of, targets), key=lambda found: found.value)
    chosen_ashift = ashift.value if answers.pool.ashift == "auto" else answers.pool.ashift
    boot_pool, root_pool = plan_pools(machine, answers.pool, targets, chosen_ashift)
    os_name = machine.distribution.os_name
    storage = OldStorage(machine, selection.mounts, selection.exclude)
    lost = {s.source for s in lost_swap(machine, selection, answers.pool.encryption != "none")}
    unused_swap = lost.intersection(listed_swap(machine)).difference(selection.swap_files)
    layout = Layout(
        os_name=os_name,
        firmware=machine.firmware,
        disks=placed.planned,
        boot_pool=boot_pool,
        root_pool=root_pool,
        datasets=plan_datasets(machine, answers, selection.mounts, os_name),
        loaders=(machine.firmware,) if placed.room else _loaders(machine, targets),
        upkeep=answers.upkeep,
        topology=answers.target.topology,
        luks=answers.pool.encryption == "luks",
        swap=swap,
        arc_max=parse_size(answers.pool.arc_max) if answers.pool.arc_max else None,
        initramfs="dracut" if uses_dracut(machine) else "initramfs-tools",
        signed_folder=machine.boot_setup.signed_folder if machine.boot_setup else None,
        removable_by_default=removable_by_default(machine),
    )
    if answers.upkeep.boot_environments:
        layout = with_environments(layout)
    origin = Origin(
        source_uuid=root_uuid(machine),
        copied_mounts=tuple(
            mount.target for mount in selection.mounts if mount.treatment == "copy"
        ),
        retired=tuple(sorted({*storage.retired, *unused_swap})),
        run=answers.run,
        may_decrypt=given.pool.encryption == "none",
        retired_arrays=storage.retired_arrays,
        staying_names=storage.staying_names,
        source_stack=tuple(sorted({d.uuid for d in disks.stack_under(machine, "/") if d.uuid})),
        uncopied=leftovers.unlisted_volumes(machine, answers.target.partitions),
        rescue=_rescue_source(machine, selection),
    )
    job = ConvertJob(
        layout=layout,
        origin=origin,
        boot_id=machine.boot_id,
        packages=packages if answers.prerequisites.install else Packages(),
        room=placed.room,
    )
    findings += placed.findings
    for disk in placed.erased:
        findings += disk_findings(disk, answers.pool.ashift)
        findings += erased_key_findings(machine, disk)
    findings += pool_name_findings(machine, answers, placed.erased)
    findings += layout_findings(machine, job, selection)
    findings += conversion_findings(machine, job, packages.target)
    findings += kernel_line_findings(machine.kernel_arguments, job, storage.unlisted_luks)
    return Plan(
        findings=gravest_first(findings),
        selection=selection,
        ashift=ashift,
        job=job,
        erased=targets,
        pictures=placed.pictures,
        kernels=tuple(kernel.version for kernel in machine.kernels),
        changes=plan_changes(machine, job, selection),
    )


def _on_whole_disks(
    machine: Machine, answers: Answers, selection: Selection, swap: int, run_id: str
) -> Placed | Finding:
    targets = find_targets(machine, answers)
    if isinstance(targets, Finding):
        return targets
    if small := [d.path for d in targets if d.size < smallest_disk(machine.boot_used, swap)]:
        message = f"{small[0]} has no room for {size_text(swap)} of swap beside the pools."
        return blocker("swap-size", message, "Choose less swap, or zram.")
    planned = (
        target_disk(disk, plan_partitions(disk.size, machine.boot_used, f"{run_id}/{n}", swap))
        for n, disk in enumerate(targets)
    )
    return Placed(present=targets, erased=targets, planned=tuple(planned))


def _on_a_shared_disk(
    machine: Machine, answers: Answers, selection: Selection, swap: int, run_id: str
) -> Placed | Finding:
    disk = find_shared_disk(machine, answers.target)
    if isinstance(disk, Finding):
        return disk
    return plan_room(machine, disk, answers.target, selection, swap, f"{run_id}/0")


def _loaders(machine: Machine, targets: tuple[Disk, ...]) -> tuple[Firmware, ...]:
    bios_can_read = all((disk.logical_sector or 512) == 512 for disk in targets)
    return tuple(
        firmware
        for firmware, package in LOADER_PACKAGES.items()
        if firmware == machine.firmware
        or (package in machine.packages and (firmware == "uefi" or bios_can_read))
    )


def _rescue_source(machine: Machine, selection: Selection) -> RescueSource | None:
    if machine.rescue is None:
        return None
    copied = (mount.target for mount in selection.mounts if mount.treatment == "copy")
    return RescueSource(
        subvolume=machine.rescue.subvolume,
        encrypted=any(disks.is_encrypted(machine, place) for place in copied),
    )
