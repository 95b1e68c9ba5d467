"""How several disks make one pool, and which of the machine's disks the answers mean."""

from zinstall.model.answers import Answers, Topology
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, blocker
from zinstall.model.layout import Partition, TargetDisk
from zinstall.model.machine import Machine
from zinstall.model.text import counted
from zinstall.planner.storage import disks

LEAST_DISKS: dict[Topology, int] = {
    "single": 1,
    "mirror": 2,
    "raidz1": 2,
    "raidz2": 3,
    "raidz3": 4,
}
_LIST_THEM = "`zinstall disks` lists the choices."


def topologies_for(count: int) -> list[Topology]:
    return [
        topology
        for topology, least in LEAST_DISKS.items()
        if (count == 1 if topology == "single" else count >= least)
    ]


def tolerated_failures(topology: Topology, count: int) -> int:
    return int(topology[-1]) if topology.startswith("raidz") else count - 1


def find_targets(machine: Machine, answers: Answers) -> tuple[Disk, ...] | Finding:
    names, topology = answers.target.disks, answers.target.topology
    if not names:
        return blocker("no-disk", "target.disks is empty.", _LIST_THEM)
    if topology not in (suitable := topologies_for(len(names))):
        return blocker(
            "topology",
            f'target.topology is "{topology}", but target.disks names '
            f"{counted(len(names), 'disk')}.",
            f"With that many, it can be {' or '.join(suitable)}.",
        )
    found: list[Disk] = []
    for name in names:
        disk = find_disk(machine, name)
        if isinstance(disk, Finding):
            return disk
        if disk in found:
            return blocker(
                "disk-twice", f"target.disks names {disk.path} twice.", "Name each disk once."
            )
        if reasons := disks.obstacles(machine, disk):
            return unusable(name, reasons)
        found.append(disk)
    return tuple(found)


def find_disk(machine: Machine, name: str) -> Disk | Finding:
    matches = [(disk, device) for disk, device in machine.devices() if device.answers_to(name)]
    if not matches:
        return blocker("disk-missing", f"There is no disk {name}.", _LIST_THEM)
    disk, device = matches[0]
    if device is not disk:
        kind = "a partition" if device.kind == "part" else f"a volume ({device.kind})"
        return blocker(
            "not-a-disk",
            f"{name} is {kind} on {disk.path}, not a whole disk.",
            "Name the whole disk. To erase only a partition of it, add that to target.partitions.",
        )
    return disk


def unusable(name: str, reasons: list[str]) -> Finding:
    return blocker(
        "disk-unusable", f"{name} cannot be a target: it {' and '.join(reasons)}.", _LIST_THEM
    )


def target_disk(disk: Disk, partitions: tuple[Partition, ...]) -> TargetDisk:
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
        partitions=partitions,
    )
