"""Plans and runs in words, shared by the wizard and the plain commands."""

import time

from zinstall.model.disk import Disk
from zinstall.model.event import Event, Progress
from zinstall.model.journal import RunStatus
from zinstall.model.plan import Layout, MountPlan
from zinstall.model.text import counted, duration_text, printable, size_text

TREATED = {"copy": "copied", "keep": "kept", "skip": "skipped"}
_ROLES = {"bios": "BIOS boot", "efi": "EFI", "bpool": "boot pool", "rpool": "root pool"}


def health_text(disk: Disk) -> str:
    return disk.smart.health if disk.smart else "unknown"


def mount_text(mount: MountPlan) -> str:
    used = f", {size_text(mount.used)}" if mount.used else ""
    return printable(
        f"{TREATED[mount.treatment]:8}{mount.target}  ({mount.filesystem}{used}): {mount.reason}"
    )


def layout_lines(layout: Layout) -> list[str]:
    lines = [
        f"{p.number}  {size_text(p.size):>9}  {_ROLES[p.role]}" for p in layout.disks[0].partitions
    ]
    pool = layout.root_pool
    encryption = "encrypted" if layout.encrypted else "not encrypted"
    lines.append(
        f"{pool.name}: ashift {pool.options['ashift']}, compression "
        f"{pool.properties['compression']}, {encryption}"
    )
    width = max(map(len, layout.mounted_datasets.values()))
    return lines + [f"{name:{width}}  {place}" for place, name in layout.mounted_datasets.items()]


def progress_text(progress: Progress) -> str:
    if progress.total is None:
        return progress.activity + (
            f": {counted(progress.files, 'entry', 'entries')}" if progress.files else ""
        )
    parts = [
        f"{size_text(progress.done)} of {size_text(progress.total)}",
        counted(progress.files, "file"),
    ]
    if progress.speed and progress.done < progress.total:
        parts += [
            f"{size_text(progress.speed)}/s",
            f"{duration_text((progress.total - progress.done) / progress.speed)} left",
        ]
    return f"{progress.activity}: {', '.join(parts)}"


def log_lines(event: Event, full: bool = False) -> list[str]:
    match event.kind:
        case "progress":
            return []
        case "output" if event.routine and not full:
            return []
        case "begin":
            text = time.strftime("== started %Y-%m-%d", time.localtime(event.time))
        case "node":
            text = f"== {event.node}: {event.state}"
        case "command":
            text = f"$ {event.text}"
        case "output":
            text = "\n".join(
                f"  {line.rstrip().rpartition(chr(13))[2]}" for line in event.text.split("\n")
            )
        case "exit":
            argv = event.argv or ("",)
            program = argv[2] if argv[0] == "chroot" else argv[0]
            ending = "stopped" if event.status is None else f"status {event.status}"
            text = f"  [{program}: {ending} after {event.seconds:.2f} s]"
        case "end":
            text = f"== {event.outcome}\n{event.text}".strip()
        case _:
            text = f"{event.kind}: {event.text}"
    clock = time.strftime("%H:%M:%S", time.localtime(event.time))
    return [f"{clock} {printable(line.expandtabs())}" for line in text.split("\n")]


def services_text(status: RunStatus) -> str | None:
    if not status.services_stopped:
        return None
    journal = status.journal
    what = (
        "The system is still in rescue mode"
        if journal.in_rescue_mode
        else "Services are still stopped"
    )
    return f"{what}. `zinstall start-services`, or a reboot, brings them back."


def next_steps(status: RunStatus) -> list[str]:
    """What to do after a finished run."""
    layout, entry = status.journal.layout, status.journal.firmware_entry
    disk = printable(layout.disks[0].description)
    if entry:
        boot = (
            "The boot order is unchanged. To try the new system once, run `efibootmgr --bootnext "
            f"{entry}` and reboot. "
            f'To keep it, put "{layout.firmware_label}" first in the firmware\'s boot order.'
        )
    else:
        boot = (
            f"The boot order is unchanged. Reboot and choose the new disk ({disk}) in the "
            "firmware's boot menu."
        )
    steps = [boot]
    if layout.encrypted:
        steps.append(
            "It asks for the passphrase at every boot. Without that, nobody can read the data."
        )
    steps.append("Changes made from now on stay on the old disk. `zinstall sync` brings them over.")
    steps.append("The old disk still boots. Keep it until you are sure of the new one.")
    return steps
