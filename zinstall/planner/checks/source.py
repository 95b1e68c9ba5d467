"""What on the source will not arrive, or will not work as it did."""

from collections.abc import Iterator

from zinstall.model.answers import Answers
from zinstall.model.disk import KERNEL_NAME
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.machine import ContainerStore, Machine
from zinstall.model.paths import is_within_any, nearest
from zinstall.model.plan import Selection
from zinstall.model.systems import SYSTEM_MOUNTS
from zinstall.model.text import counted, some_of
from zinstall.planner.checks.device_names import name_findings
from zinstall.planner.source.leftovers import unlisted_volumes
from zinstall.planner.source.mounts import unreachable_mounts
from zinstall.planner.source.old_storage import treated
from zinstall.planner.source.subvolumes import sort_subvolumes
from zinstall.planner.storage import disks, pools

_GOING_ON = ' To go on, say so in the wizard, or with `containers = "continue"` under [source].'


def selection_findings(
    machine: Machine, answers: Answers, selection: Selection
) -> Iterator[Finding]:
    copied = treated(selection.mounts, "copy")
    yield from _unmounted_findings(machine, answers)
    yield from _covered_findings(machine, answers)
    yield from subvolume_findings(machine, copied)
    for store, cause in stranded_stores(machine, selection).items():
        is_open = answers.source.containers == "ask"
        yield (blocker if is_open else warning)(
            "containers",
            f"{store.engine}'s store in {store.path} uses the {store.driver} driver, {cause}. "
            "Its files are copied, but its images and containers will be hidden.",
            "Save them first." + _GOING_ON * is_open,
        )
    if selection.swap_files:
        yield note(
            "swap-file",
            f"The swap file {some_of(selection.swap_files)} is skipped, as swap files do not work "
            "on ZFS.",
        )
    if selection.dispensable:
        yield warning(
            "stays-on-old-disk",
            f"{some_of(selection.dispensable)} stays on the old disk.",
            "It gets the nofail option, so that the new system boots without that disk.",
        )
    if selection.orphaned:
        yield warning(
            "orphaned-bind",
            f"{some_of(selection.orphaned)} is mounted from or inside a folder that is not copied.",
            "It gets the nofail option, so that the new system boots without that folder.",
        )
    if unlisted := unlisted_volumes(machine, answers.target.partitions):
        yield warning(
            "unlisted",
            f"Not in the system's fstab, and so not copied: {some_of(unlisted, 12)}.",
            "They stay on the old disk.",
        )
    yield from name_findings(machine, answers, selection)


def subvolume_findings(machine: Machine, copied: tuple[str, ...]) -> Iterator[Finding]:
    found = sort_subvolumes(machine, copied)
    if found.snapshots:
        yield note(
            "btrfs-snapshots",
            f"Skipped, {counted(len(found.snapshots), 'btrfs snapshot')}: "
            f"{some_of(found.snapshots)}.",
            "They stay on the old disk. `zinstall plan` lists them all.",
        )
    if found.unreached:
        yield warning(
            "btrfs-unmounted",
            f"These btrfs subvolumes are not mounted, and are skipped: "
            f"{some_of(found.unreached, 20)}.",
            "To copy one, give it a line in /etc/fstab and mount it.",
        )


def stranded_stores(machine: Machine, selection: Selection) -> dict[ContainerStore, str]:
    """The container stores whose driver will not work on the pool, with the cause."""
    treatments = {mount.target: mount.treatment for mount in selection.mounts}
    stranded = {}
    for store in machine.container_stores:
        moves = treatments.get(nearest(store.path, treatments)) == "copy"
        if not moves or is_within_any(store.path, selection.exclude):
            continue
        if store.driver == "btrfs":
            stranded[store] = "which works only on btrfs"
        elif store.driver.startswith("overlay") and pools.system_zfs(machine) < (2, 2):
            stranded[store] = "which needs ZFS 2.2 (Debian 12 has it in backports)"
    return stranded


def _covered_findings(machine: Machine, answers: Answers) -> Iterator[Finding]:
    for mount in unreachable_mounts(machine):
        place, is_needed = mount.target, mount.target in SYSTEM_MOUNTS
        message = f"{mount.source} on {place} cannot be copied: a later mount hides it."
        if is_needed:
            yield blocker("covered", message, "Unmount what covers it.")
        elif is_within_any(place, answers.source.exclude) or (
            answers.source.mounts.get(place, "copy") != "copy"
        ):
            yield warning("covered", message, "Its files stay where they are.")
        else:
            advice = 'Unmount what covers it, exclude it, or set it to "skip" in source.mounts.'
            yield blocker("covered", message, advice)


def _unmounted_findings(machine: Machine, answers: Answers) -> Iterator[Finding]:
    """From a rescue shell, a filesystem that did not mount must not be left behind unnoticed."""
    if machine.rescue is None:
        return
    own_disks = disks.system_disks(machine, ("/",))
    hidden_in_own_disk = any(
        disk.path in own_disks and device.filesystem == "crypto_LUKS" and not device.children
        for disk, device in machine.devices()
    )
    sources = {entry.target: entry.source for entry in machine.fstab}
    for place, cause in machine.rescue.unmounted.items():
        if place in SYSTEM_MOUNTS:
            continue
        behind = machine.disks_behind(sources[place])
        uncertain = hidden_in_own_disk or KERNEL_NAME.fullmatch(sources[place])
        message = f"{place} cannot be copied: {cause}."
        if place in answers.source.mounts:
            yield warning("unmounted", message, "Its files stay where they are.")
        elif behind & own_disks or (uncertain and not behind):
            advice = 'Mend that, or set it to "keep" or "skip" in the wizard or in source.mounts.'
            yield blocker("unmounted", message, advice)
        else:
            yield warning("unmounted", message, "Its line in /etc/fstab is kept.")
