"""What the user's answers rule out, or lead to."""

import math
from collections.abc import Iterator

from zinstall.model.answers import Answers, RunOptions
from zinstall.model.finding import Finding, blocker, note
from zinstall.model.machine import Machine
from zinstall.model.paths import is_within
from zinstall.model.plan import Selection
from zinstall.model.sizes import TIB, parse_size, short_size
from zinstall.model.text import size_text
from zinstall.planner.checks.datasets import dataset_findings
from zinstall.planner.source.essentials import essential_in, exclusion_findings
from zinstall.planner.storage import memory

# zram's own table takes memory for all of its size, and nothing compresses better than this.
_MOST_ZRAM_PER_MEMORY = 10


def choice_findings(machine: Machine, answers: Answers, selection: Selection) -> Iterator[Finding]:
    if (answers.source.root != "/") != (machine.rescue is not None):
        yield blocker(
            "source-root",
            f"source.root is {answers.source.root}, but the machine was probed with "
            f"{machine.rescue.root if machine.rescue else '/'}.",
            "Record it with `zinstall probe --root`, naming the same device.",
        )
    if answers.source.subvolume and answers.source.root == "/":
        yield blocker(
            "source-root",
            "source.subvolume is set, but the system to convert is the running one.",
            "Remove the key, or name the device in source.root from a rescue shell.",
        )
    kernels = tuple(kernel.version for kernel in machine.kernels)
    yield from exclusion_findings(answers.source.exclude, kernels)
    yield from _mount_findings(answers, selection, kernels)
    yield from dataset_findings(machine, answers, selection)
    yield from _memory_findings(machine, answers)
    yield from _run_findings(machine, answers.run)


def _mount_findings(
    answers: Answers, selection: Selection, kernels: tuple[str, ...]
) -> Iterator[Finding]:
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
    for mount in selection.mounts:
        # What is kept is mounted too late for the boot, but in time for anything in /var.
        is_there = mount.treatment == "keep" and is_within(mount.target, "/var")
        is_left = mount.treatment != "copy" and "copy" in mount.choices and not is_there
        if is_left and (needed := essential_in(mount.target, kernels)):
            yield blocker(
                "mount-choice",
                f"{mount.target} has to be copied: the system needs {needed}.",
                'Set it to "copy", in the wizard or in source.mounts.',
            )


def _run_findings(machine: Machine, run: RunOptions) -> Iterator[Finding]:
    if run.bandwidth_limit and parse_size(run.bandwidth_limit) > TIB:
        yield blocker(
            "bandwidth-limit", "run.bandwidth_limit is above 1T.", "For no limit, leave it out."
        )
    if run.quiesce != "rescue" or machine.rescue:
        return
    if obstacle := rescue_obstacle(machine):
        yield blocker(
            "rescue-unsafe",
            f"Rescue mode is not safe here: {obstacle}.",
            'Set run.quiesce to "services".',
        )
    elif run.keep_running:
        yield blocker(
            "keep-running",
            f"Rescue mode stops {run.keep_running[0]} too, which is to keep running.",
            'Set run.quiesce to "services", or empty run.keep_running.',
        )


def rescue_obstacle(machine: Machine) -> str | None:
    if not machine.session.at_console:
        return "it ends SSH and desktop sessions, and you are not at a console"
    if not machine.session.root_password_usable:
        return "it asks for root's password, and that account is locked"
    return None


def _memory_findings(machine: Machine, answers: Answers) -> Iterator[Finding]:
    if answers.swap.size and answers.swap.kind == "none":
        yield blocker(
            "swap-size", "swap.size is set, but swap.kind is not.", 'Choose "partition" or "zram".'
        )
    elif answers.swap.size and parse_size(answers.swap.size) < memory.SMALLEST_SWAP:
        least = size_text(memory.SMALLEST_SWAP)
        yield blocker("swap-size", f"swap.size is below {least}.", "Choose more, or no swap.")
    elif (
        answers.swap.kind == "zram"
        and 0 < machine.memory * _MOST_ZRAM_PER_MEMORY < memory.swap_size(machine, answers.swap)
    ):
        yield blocker(
            "swap-size",
            f"{answers.swap.size} of zram can never fit in {size_text(machine.memory)} of memory.",
            "Choose less, or a partition.",
        )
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
