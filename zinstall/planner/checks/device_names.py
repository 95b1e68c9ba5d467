"""Lines of the tables whose device has no name but the kernel's."""

from collections.abc import Iterator

from zinstall.model.answers import Answers
from zinstall.model.finding import Finding, blocker, warning
from zinstall.model.machine import Machine
from zinstall.model.plan import Selection
from zinstall.model.text import some_of
from zinstall.planner.source.device_names import can_shift
from zinstall.planner.source.old_storage import OldStorage

_RISK = "can mean another disk once the disks change, and no stable name is known for it"


def name_findings(machine: Machine, answers: Answers, selection: Selection) -> Iterator[Finding]:
    storage, chosen = OldStorage(machine, selection.mounts), answers.source.mounts
    treatments = {mount.target: mount.treatment for mount in selection.mounts}
    retired, staying = set(filter(can_shift, storage.retired_for_their_names)), set()
    for entry in (*machine.fstab, *machine.units.values()):
        treatment = treatments.get(entry.target)
        if entry.source not in storage.nameless or entry.source in storage.retired:
            continue
        if treatment == "skip":
            retired.add(entry.source)
        elif treatment == "keep" and entry.target in chosen:
            staying.add(entry.source)
        elif treatment == "keep":
            yield blocker(
                "kernel-name",
                f"{entry.target} is mounted from {entry.source}, which {_RISK}.",
                'Give it a UUID of its own, or set it to "keep" or "skip" in source.mounts.',
            )
    staying |= {v.source for v in machine.crypttab} & storage.nameless - set(storage.retired)
    if retired:
        yield warning(
            "kernel-name",
            f"{some_of(sorted(retired))} {_RISK}.",
            "Its line is commented out in the copy. To keep it, name it by its UUID or PARTUUID.",
        )
    if staying:
        yield warning(
            "kernel-name",
            f"{some_of(sorted(staying))} {_RISK}.",
            "Its line is kept, and formats nothing. Name it by its UUID.",
        )
