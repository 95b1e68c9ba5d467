"""The planner's entry: a Machine and Answers in, a Plan out."""

import re

from zinstall.model.answers import Answers
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, blocker, gravest_first
from zinstall.model.machine import Machine
from zinstall.model.plan import Layout, Packages, Plan, TargetDisk
from zinstall.planner import disks, mounts
from zinstall.planner.checks.choices import choice_findings
from zinstall.planner.checks.machine import machine_findings, unsupported_system
from zinstall.planner.checks.target import disk_findings, layout_findings
from zinstall.planner.commands import plan_stages
from zinstall.planner.datasets import plan_datasets
from zinstall.planner.packages import LOADER_PACKAGES, missing_packages, package_findings
from zinstall.planner.partitions import plan_partitions
from zinstall.planner.pools import plan_pools


def make_plan(machine: Machine, answers: Answers, run_id: str) -> Plan:
    """`run_id` seeds the partition GUIDs, so the plan that was reviewed is the one that runs."""
    selection = mounts.select(machine, answers.source)
    if unsupported := unsupported_system(machine):
        return Plan(findings=(unsupported,), selection=selection)
    packages = missing_packages(machine)
    findings = [
        *machine_findings(machine),
        *choice_findings(machine, answers, selection),
        *package_findings(packages, answers.prerequisites.install),
    ]
    disk = find_target(machine, answers)
    if isinstance(disk, Finding):
        return Plan(findings=gravest_first([disk, *findings]), selection=selection)

    ashift = disks.ashift_of(disk)
    chosen_ashift = ashift.value if answers.pool.ashift == "auto" else answers.pool.ashift
    boot_pool, root_pool = plan_pools(machine, answers.pool, disk, chosen_ashift)
    os_name = re.sub(r"[^a-z0-9]", "", machine.distribution.id.lower()) or "linux"
    target = _target_disk(machine, disk, run_id)
    layout = Layout(
        os_name=os_name,
        firmware=machine.firmware,
        boot_id=machine.boot_id,
        source_uuid=root_uuid(machine),
        disks=(target,),
        boot_pool=boot_pool,
        root_pool=root_pool,
        datasets=plan_datasets(machine, answers, selection.mounts, os_name),
        copied_mounts=tuple(
            mount.target for mount in selection.mounts if mount.treatment == "copy"
        ),
        retired=mounts.old_storage(machine, selection.mounts)[0],
        loaders=tuple(
            firmware
            for firmware, package in LOADER_PACKAGES.items()
            if firmware == machine.firmware
            or (package in machine.packages and (firmware == "uefi" or target.sector == 512))
        ),
        packages=packages if answers.prerequisites.install else Packages(),
        run=answers.run,
    )
    findings += disk_findings(machine, answers, disk, ashift)
    findings += layout_findings(machine, layout, selection)
    return Plan(
        findings=gravest_first(findings),
        selection=selection,
        ashift=ashift,
        layout=layout,
        stages=plan_stages(layout, selection, disk, [kernel.version for kernel in machine.kernels]),
    )


def root_uuid(machine: Machine) -> str | None:
    root = machine.mount_at("/")
    return next((device.uuid for _, device in machine.devices_of(root)), None) if root else None


def find_target(machine: Machine, answers: Answers) -> Disk | Finding:
    names = answers.target.disks
    if not names:
        return blocker("no-disk", "target.disks is empty.", "`zinstall disks` lists the choices.")
    if len(names) > 1 or answers.target.topology != "single":
        return blocker(
            "topology",
            "zinstall converts onto a single disk, not a mirror or raidz.",
            'Name one disk, with topology = "single".',
        )
    name = names[0]
    matches = [(disk, device) for disk, device in machine.devices() if device.answers_to(name)]
    if not matches:
        return blocker(
            "disk-missing", f"There is no disk {name}.", "`zinstall disks` lists the choices."
        )
    disk, device = matches[0]
    if device is not disk:
        kind = "a partition" if device.kind == "part" else f"a volume ({device.kind})"
        return blocker(
            "not-a-disk",
            f"{name} is {kind} on {disk.path}, not a whole disk.",
            "zinstall takes a whole disk and erases all of it.",
        )
    if reasons := disks.obstacles(machine, disk):
        return blocker(
            "disk-unusable",
            f"{name} cannot be the target: it {' and '.join(reasons)}.",
            "`zinstall disks` lists the choices.",
        )
    return disk


def _target_disk(machine: Machine, disk: Disk, run_id: str) -> TargetDisk:
    return TargetDisk(
        path=disk.stable_path,
        device=disk.path,
        description=disk.description,
        serial=disk.serial,
        wwn=disk.wwn,
        size=disk.size,
        sector=disk.logical_sector or 512,
        signatures=disk.signatures,
        usb=disk.bus == "usb",
        partitions=plan_partitions(disk.size, machine.boot_used, f"{run_id}/0"),
    )
