"""Putting the choice of disks into the answers, once its consents are given."""

from collections.abc import Sequence

from screens.session import Session
from zinstall.model.disk import BlockDevice, Disk
from zinstall.planner.room.old_system import only
from zinstall.planner.room.ways import Space
from zinstall.planner.storage.disks import other_systems
from zinstall.planner.storage.erasing import is_failing, leftovers_on
from zinstall.planner.storage.pools import free_pool_name, taken_pool_names
from zinstall.planner.storage.topology import topologies_for


def take_whole_disks(session: Session, disks: Sequence[Disk]) -> None:
    _take(session, disks, erased=disks)
    failing = any(map(is_failing, disks))
    session.answer("target", space=None, partitions=(), has_backup=None, allow_failing=failing)


def take_room(
    session: Session, disk: Disk, space: Space, parts: Sequence[BlockDevice] = ()
) -> None:
    has_backup = session.answers.target.has_backup if session.disks == (disk,) else None
    _take(session, [disk], erased=[only(disk, parts)])
    names = tuple(_lasting_name(disk, part) for part in parts)
    session.answer(
        "target", space=space, partitions=names, has_backup=has_backup, allow_failing=False
    )


def _take(session: Session, disks: Sequence[Disk], erased: Sequence[Disk]) -> None:
    if session.disks and tuple(disks) != session.disks:
        session.answer("pool", ashift="auto")
    topology, suitable = session.answers.target.topology, topologies_for(len(disks))
    session.answer(
        "target",
        disks=tuple(disk.stable_path for disk in disks),
        topology=topology if topology in suitable else suitable[0],
        erase_other_systems=any(map(other_systems, erased)),
        erase_uncopied=any(leftovers_on(disk, session.known) for disk in erased),
    )
    taken, pool = set(taken_pool_names(session.machine, erased)), session.answers.pool
    name = free_pool_name(pool.name, taken)
    session.answer("pool", name=name, boot_name=free_pool_name(pool.boot_name, taken | {name}))


def _lasting_name(disk: Disk, part: BlockDevice) -> str:
    """Saved answers outlive the kernel's names."""
    name = f"{disk.stable_path}-part{part.partition_number}"
    return name if part.answers_to(name) else part.path
