"""What the user's answers rule out, or lead to."""

import math
from collections.abc import Iterable, Iterator

from zinstall.model.answers import Answers
from zinstall.model.finding import Finding, blocker, note
from zinstall.model.machine import Machine
from zinstall.model.paths import is_within
from zinstall.model.plan import Selection
from zinstall.model.sizes import parse_size, short_size
from zinstall.model.systems import SYSTEM_MOUNTS
from zinstall.model.text import size_text, some_of
from zinstall.planner import memory
from zinstall.planner.datasets import dataset_obstacle, optional_places, suggested_record_sizes

_BOOT_NEEDS = (
    *SYSTEM_MOUNTS,
    *("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib/modules", "/usr/share", "/var/cache/debconf"),
    *("/bin", "/sbin", "/lib", "/lib64", "/boot/grub", "/etc/fstab", "/etc/passwd", "/etc/systemd"),
)


def choice_findings(machine: Machine, answers: Answers, selection: Selection) -> Iterator[Finding]:
    if (answers.source.root != "/") != (machine.rescue is not None):
        yield blocker(
            "source-root",
            f"source.root is {answers.source.root}, but the machine was probed with "
            f"{machine.rescue.root if machine.rescue else '/'}.",
            "Record it with `zinstall probe --root`, naming the same device.",
        )
    yield from exclusion_findings(answers.source.exclude)
    mounts = {mount.target: mount for mount in selection.mounts}
    for target, wanted in answers.source.mounts.items():
        if target not in mounts:
            yield blocker(
                "unknown-mount",
                f"source.mounts names {target}, but nothing is mounted there.",
                "Mount it, or remove the key.",
            )
        elif mounts[target].treatment != wanted:
            yield blocker(
                "mount-choice",
                f'{target} cannot be set to "{wanted}": {mounts[target].reason}.',
                "Remove it from source.mounts.",
            )
    yield from _dataset_findings(machine, answers, selection)
    yield from _memory_findings(machine, answers)
    if (
        answers.run.quiesce == "rescue"
        and not machine.rescue
        and (obstacle := rescue_obstacle(machine))
    ):
        yield blocker(
            "rescue-unsafe",
            f"Rescue mode is not safe here: {obstacle}.",
            'Set run.quiesce to "services".',
        )


def exclusion_findings(paths: tuple[str, ...]) -> Iterator[Finding]:
    for path in paths:
        if needed := next((place for place in _BOOT_NEEDS if is_within(place, path)), None):
            yield blocker(
                "exclude-essential",
                f"{path} cannot be left out: the system needs {needed}.",
                "Exclude something further down.",
            )


def rescue_obstacle(machine: Machine) -> str | None:
    if not machine.session.at_console:
        return "it ends SSH and desktop sessions, and you are not at a console"
    if not machine.session.root_password_usable:
        return "it asks for root's password, and that account is locked"
    return None


def _dataset_findings(
    machine: Machine, answers: Answers, selection: Selection
) -> Iterator[Finding]:
    def real(paths: Iterable[str]) -> dict[str, str]:
        return {machine.folders.get(path, path): path for path in paths}

    places, dropped = (
        optional_places(machine, answers, selection.mounts),
        real(answers.datasets.drop),
    )
    for place, path in dropped.items():
        if place not in places:
            yield blocker(
                "unknown-dataset",
                f"datasets.drop names {path}, which has no optional dataset.",
                f"There are: {some_of(list(places), 12) or 'none'}.",
            )
    for place, path in real(answers.datasets.add).items():
        cause = dataset_obstacle(place, answers, selection.mounts)
        if cause or place in dropped:
            yield blocker(
                "added-dataset",
                f"{path} cannot have a dataset: {cause or 'datasets.drop names it too'}.",
                "Remove it from datasets.add.",
            )
    tuned = real(answers.datasets.tune)
    for place, path in tuned.items():
        if place != "/" and (place not in places or place in dropped):
            yield blocker(
                "unknown-dataset",
                f"datasets.tune names {path}, which has no dataset that can be tuned.",
                "/boot has to stay as GRUB needs it."
                if place == "/boot"
                else "Name it in datasets.add too.",
            )
    for place, (kind, size) in suggested_record_sizes(machine, answers, selection.mounts).items():
        if place not in tuned or not answers.datasets.tune[tuned[place]].recordsize:
            yield note(
                "recordsize",
                f"{place} holds {kind}, and would write faster with a recordsize of {size}.",
                "Add a dataset for it, and tune that.",
            )


def _memory_findings(machine: Machine, answers: Answers) -> Iterator[Finding]:
    if answers.swap.size and answers.swap.kind == "none":
        yield blocker(
            "swap-size", "swap.size is set, but swap.kind is not.", 'Choose "partition" or "zram".'
        )
    elif answers.swap.size and parse_size(answers.swap.size) < memory.SMALLEST_SWAP:
        least = size_text(memory.SMALLEST_SWAP)
        yield blocker("swap-size", f"swap.size is below {least}.", "Choose more, or no swap.")
    least_limit = memory.smallest_arc_limit(machine)
    if answers.pool.arc_max:
        if not least_limit <= parse_size(answers.pool.arc_max) < (machine.memory or math.inf):
            yield blocker(
                "arc-limit",
                f"ZFS would ignore an ARC limit of {answers.pool.arc_max}.",
                f"Choose at least {short_size(least_limit)}, and less than the machine's memory.",
            )
    elif limit := memory.suggested_arc_limit(machine):
        yield note(
            "arc-limit",
            f"With {size_text(machine.memory)} of memory, ZFS's cache can crowd out programs.",
            f'An ARC limit (pool.arc_max) of "{short_size(limit)}" prevents that.',
        )
