"""Plans and runs in words, shared by the wizard and the plain commands."""

import shlex
import time
from collections.abc import Sequence
from typing import NamedTuple

from zinstall.model.disk import Disk
from zinstall.model.event import Event
from zinstall.model.job import AttachJob, BackupJob, Job, RestoreJob, Workflow
from zinstall.model.journal import Journal, RunStatus
from zinstall.model.layout import Layout, TargetDisk, disks_text
from zinstall.model.plan import MountPlan, Stage
from zinstall.model.rehearsal import RehearsalResult
from zinstall.model.survey import Survey
from zinstall.model.text import counted, duration_text, printable, size_text, some_of
from zinstall.planner.backup.other_data import lacking_advice
from zinstall.planner.source.leftovers import left_on_old_disks
from zinstall.planner.text.switch import PREPARED, PREPARED_STEPS

TREATED = {"copy": "copied", "keep": "kept", "skip": "skipped"}
_ROLES = {
    "bios": "BIOS boot",
    "efi": "EFI",
    "bpool": "boot pool",
    "swap": "swap",
    "rpool": "root pool",
}
_ENCRYPTED = {"none": "not encrypted", "native": "encrypted", "luks": "encrypted with LUKS"}
TUNED = ("recordsize", "compression", "quota", "readonly")


def health_text(disk: Disk) -> str:
    return disk.smart.health if disk.smart else "unknown"


def mount_text(mount: MountPlan) -> str:
    used = f", {size_text(mount.used)}" if mount.used else ""
    return printable(
        f"{TREATED[mount.treatment]:8}{mount.target}  ({mount.filesystem}{used}): {mount.reason}"
    )


def storage_lines(layout: Layout) -> list[str]:
    lines = partition_lines(layout)
    pool = layout.root_pool
    shape = f"{layout.topology} of {len(layout.disks)} disks, " if len(layout.disks) > 1 else ""
    lines.append(
        f"{pool.name}: {shape}ashift {pool.options['ashift']}, compression "
        f"{pool.properties['compression']}, {_ENCRYPTED[layout.encryption]}"
    )
    if layout.swap:
        lines.append(f"swap: {size_text(layout.swap.size)}, {_swap_text(layout)}")
    if layout.arc_max:
        lines.append(f"ARC limit: {size_text(layout.arc_max)}")
    return lines


def layout_lines(layout: Layout) -> list[str]:
    width = max(map(len, layout.mounted_datasets.values()))
    tunings = {
        dataset.name: "".join(f"  {k}={v}" for k, v in dataset.properties.items() if k in TUNED)
        for dataset in layout.datasets
    }
    return storage_lines(layout) + [
        f"{name:{width}}  {place}{tunings[name]}" for place, name in layout.mounted_datasets.items()
    ]


def partition_lines(layout: Layout, disks: Sequence[TargetDisk] = ()) -> list[str]:
    """The disks differ only in their last partition."""
    smallest = min(disks or layout.disks, key=lambda disk: disk.size)
    return [f"{p.number}  {size_text(p.size):>9}  {_ROLES[p.role]}" for p in smallest.partitions]


def _swap_text(layout: Layout) -> str:
    if layout.swap and layout.swap.kind == "zram":
        return "compressed in memory (zram)"
    mirrored = ", mirrored on every disk" if len(layout.disks) > 1 else ""
    return f"a partition{mirrored}{', encrypted' if layout.encrypted else ''}"


class RunWords(NamedTuple):
    noun: str
    doing: str
    title: str
    finished: str
    intact: str


RUN_WORDS: dict[Workflow, RunWords] = {
    "convert": RunWords(
        *("conversion", "Converting", "Conversion onto"),
        *("The conversion is finished.", "The old system is intact."),
    ),
    "attach": RunWords(
        *("attachment", "Attaching a disk", "Attaching"),
        *("The disk is attached.", "The pools hold all that they did."),
    ),
    "backup": RunWords(
        *("backup", "Backing up", "Backup onto"),
        *("The backup is finished.", "This system is intact."),
    ),
    "restore": RunWords(
        *("restore", "Restoring", "Restore onto"),
        *("The system is restored.", "The backup is intact."),
    ),
    "reclaim": RunWords(
        *("reclaim", "Removing the old system", "Reclaiming"),
        *("The old system is removed.", "The pools hold all that they did."),
    ),
    "grow": RunWords(
        *("growth", "Growing the pool", "Growing onto"),
        *("The pool has grown.", "The pools hold all that they did."),
    ),
}


def stage_lines(stage: Stage, prompt: str = "") -> list[str]:
    lines = [f"{prompt}{command}" for command in stage.commands]
    if stage.if_needed:
        lines += ["# Only where needed, as when the step is repeated:"]
    return lines + [f"{prompt}{command}" for command in stage.if_needed]


def run_title(job: Job) -> str:
    return printable(f"{RUN_WORDS[job.workflow].title} {job.disks_text}")


def finished_text(journal: Journal) -> str:
    job = journal.job
    if journal.is_prepared:
        return PREPARED
    if lacking := job.lacking:
        return f"The backup is incomplete: it lacks {some_of(lacking, 12)}. The rest is saved."
    return RUN_WORDS[job.workflow].finished


def intact_text(job: Job) -> str:
    return RUN_WORDS[job.workflow].intact


def survey_text(survey: Survey) -> str:
    entries = counted(survey.entries, "entry", "entries")
    return f"{entries} to copy, needing up to {size_text(survey.needed)}."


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
    job, layout, entry = status.journal.job, status.journal.layout, status.journal.firmware_entry
    disk = printable(" or ".join(disk.description for disk in layout.disks))
    if isinstance(job, BackupJob):
        original = job.replica_of
        advice = [lacking_advice(original.included, original.lacking)] * bool(original.lacking)
        if job.far:
            address = shlex.quote(job.far.address)
            return [
                *advice,
                "The next backup sends only what has changed. `zinstall backup --schedule daily` "
                "has them run by themselves.",
                f"`zinstall fetch {address} PATH` gets a file back, and `zinstall restore` the "
                "system. Keep a way to log in there that does not depend on this machine.",
            ]
        return [
            *advice,
            "Its pools are exported, so the disk can be unplugged. The next backup sends only "
            "what has changed.",
            f"`zinstall recover mount {layout.root_pool.name} --at DIR` opens it, here or on any "
            "Linux with ZFS. If this system's disk dies, `zinstall restore` builds a new one.",
        ]
    if isinstance(job, RestoreJob):
        choosing = f"Reboot, and choose the new disk ({disk}) in the firmware's boot menu."
        return [
            "Reboot. The firmware starts the restored system first." if entry else choosing,
            "It goes on backing up to the same place. Do not let the system that it comes from do "
            "so too.",
        ]
    if isinstance(job, AttachJob):
        steps = ["Both pools are resilvered onto it, and it can boot the system."]
        if replaced := job.attachment.replaces or job.attachment.retires:
            steps.append(printable(f"The disk that it replaces ({replaced.description}) can go."))
        return [*steps, "The boot order is unchanged. Check that the firmware tries this disk too."]
    if job.workflow != "convert":
        return [f"`zpool list {layout.root_pool.name}` shows the room that the pool has now."]
    # A disk that is in use cannot be rehearsed.
    is_shared = layout.disks[0].is_shared
    if status.journal.is_prepared:
        return [*PREPARED_STEPS[is_shared:]]
    if status.journal.is_switched:
        undo = "`zinstall commit --undo` goes back to the old system."
        return [undo, _old_disk_text(status.journal)]
    steps = ["`zinstall rehearse` tries the new disk in a virtual machine first."] * (not is_shared)
    if is_shared and layout.firmware == "bios":
        steps.append(
            "`zinstall trial` has the old system's GRUB start the new one once, at the next boot. "
            "There, `zinstall commit` makes that the rule."
        )
    elif entry:
        steps.append(
            "The boot order is unchanged. `zinstall trial` starts the new system once, at the "
            f'next boot. There, `zinstall commit` puts "{layout.firmware_label}" first.'
        )
    else:
        steps.append(
            "The boot order is unchanged. `zinstall trial` checks that the copy is up to date. "
            f"Then reboot, and choose the new disk ({disk}) in the firmware's boot menu. There, "
            "`zinstall commit` checks the new system."
        )
    if layout.encrypted:
        steps.append(
            "It asks for the passphrase at every boot. Without that, nobody can read the data."
        )
    where = ", from a rescue shell," if status.journal.origin.rescue else ""
    steps.append(
        f"Changes made from now on stay on the old disk. `zinstall sync`{where} brings them over."
    )
    return [*steps, _old_disk_text(status.journal)]


def _old_disk_text(journal: Journal) -> str:
    left = [name for leftover in left_on_old_disks(journal) for name in leftover.names]
    text = (
        "The old system still boots. `zinstall reclaim` removes it once you are sure of the new one"
        if journal.layout.disks[0].is_shared
        else "The old disk still boots. Keep it until you are sure of the new one"
    )
    return f"{text}, which has no copy of {some_of(left, 4)}." if left else f"{text}."


def bios_trial_text(layout: Layout) -> str:
    return printable(
        "A BIOS cannot be told to start a disk once. Reboot, open its boot menu (often F12, F11, "
        f"F8 or Esc), and choose the new disk ({disks_text(layout.disks)}). Until you change the "
        "order of the disks in its set-up, every other boot starts the old system."
    )


TRIAL_TEXT = (
    "The next boot, and only that, starts the new system. If it fails, the machine restarts into "
    "the old one; if it hangs, switch it off and on. To keep it, run `zinstall commit` there."
)


def rehearsal_text(result: RehearsalResult) -> str:
    if not result.passed:
        return f"The rehearsal failed. {result.cause}"
    return (
        f"The rehearsal passed in {duration_text(result.seconds)}: the system started, with / and "
        "/boot mounted from ZFS. The disks are unchanged."
    )


def downtime_text(seconds: float, switches: bool) -> str:
    if switches:
        more = duration_text(max(seconds, 5))
        return f"Expected downtime: one reboot, and about {more} for the last changes."
    return (
        f"Expected downtime: about {duration_text(seconds)} for the last changes and their check, "
        "then a few minutes to set up the boot."
    )
