"""The answers that follow the source when they are left unset."""

from zinstall.model.answers import Answers, Encryption, SwapOptions
from zinstall.model.finding import Finding
from zinstall.model.machine import Machine
from zinstall.model.paths import enclosing, is_within_any
from zinstall.model.plan import Selection
from zinstall.model.sizes import MIB, short_size
from zinstall.planner.room.checks import find_shared_disk
from zinstall.planner.room.plan import plan_room
from zinstall.planner.source import mounts
from zinstall.planner.source.old_storage import treated
from zinstall.planner.source.old_swap import lost_swap
from zinstall.planner.storage import disks
from zinstall.planner.storage.memory import SMALLEST_SWAP, swap_size
from zinstall.planner.storage.partitions import room_taken, smallest_disk
from zinstall.planner.storage.topology import find_targets

_MOST_OF_A_DISK = 8


def settled(machine: Machine, answers: Answers, selection: Selection | None = None) -> Answers:
    """With pool.encryption and swap.kind spelt out."""
    selection = selection or mounts.select(machine, answers.source)
    encryption: Encryption = answers.pool.encryption or (
        "native" if encrypted_places(machine, selection) else "none"
    )
    answers = answers.but(pool=answers.pool.but(encryption=encryption))
    return answers if answers.swap.kind else answers.but(swap=_swap(machine, answers, selection))


def encrypted_places(machine: Machine, selection: Selection) -> list[str]:
    """What is copied, and is encrypted now."""
    copied, places = treated(selection.mounts, "copy"), {m.target for m in selection.mounts}
    stacked = (mount for mount in machine.mounts if mount.filesystem == "ecryptfs")
    folders = (*machine.encrypted_folders, *(mount.source for mount in stacked))
    found = [
        *(place for place in copied if disks.is_encrypted(machine, place)),
        *(folder for folder in folders if enclosing(folder, places) in copied),
    ]
    return [place for place in found if not is_within_any(place, selection.exclude)]


def _swap(machine: Machine, answers: Answers, selection: Selection) -> SwapOptions:
    is_encrypted, given = answers.pool.encryption != "none", answers.swap.size
    if not (lost := lost_swap(machine, selection, is_encrypted)):
        return SwapOptions(kind="none", size=given)
    # A partition is encrypted only with the pool, and zram never reaches a disk.
    if not is_encrypted and any(space.is_encrypted for space in lost):
        return SwapOptions(kind="zram", size=given)
    if given:
        return SwapOptions(kind="partition", size=given)
    usual = swap_size(machine, SwapOptions(kind="partition"))
    size = max(-(-sum(space.size or usual for space in lost) // MIB) * MIB, SMALLEST_SWAP)
    for whole in _sizes_to_fill(machine, answers, selection):
        room = min(whole // _MOST_OF_A_DISK, whole - smallest_disk(machine.boot_used))
        size = min(size, room // MIB * MIB)
    if size < SMALLEST_SWAP:
        return SwapOptions(kind="zram")
    return SwapOptions(kind="partition", size=short_size(size))


def _sizes_to_fill(machine: Machine, answers: Answers, selection: Selection) -> list[int]:
    if not answers.target.shares_disk:
        targets = find_targets(machine, answers)
        return [] if isinstance(targets, Finding) else [disk.size for disk in targets]
    disk = find_shared_disk(machine, answers.target)
    if isinstance(disk, Finding):
        return []
    placed = plan_room(machine, disk, answers.target, selection, 0, "")
    return [] if isinstance(placed, Finding) else [*map(room_taken, placed.planned)]
