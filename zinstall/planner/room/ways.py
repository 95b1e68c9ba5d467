"""The ways in which a disk can be shared, for a front end to offer."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

from zinstall.model.answers import Answers, Source, Target
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.finding import Finding
from zinstall.model.machine import Machine
from zinstall.model.room import Shrink
from zinstall.planner.room.checks import find_shared_disk, sharing_obstacles
from zinstall.planner.room.plan import plan_room
from zinstall.planner.source import mounts
from zinstall.planner.storage import disks
from zinstall.planner.storage.partitions import room_taken
from zinstall.planner.storage.topology import find_targets

Space = Literal["free", "shrink"] | None


class Way(NamedTuple):
    size: int
    """Of all the new system's partitions."""
    shrink: Shrink | None = None
    too_full: Finding | None = None
    """It can be planned, but begins only once files are deleted."""


class Ways:
    """Judged without swap, whose size follows the room that there is."""

    def __init__(self, machine: Machine, disk: Disk, source: Source) -> None:
        self._machine, self.disk = machine, disk
        self._selection = mounts.select(machine, source)

    def judge(self, space: Space, parts: Sequence[BlockDevice] = ()) -> Way | Finding:
        names = tuple(part.path for part in parts)
        wanted = Target(disks=(self.disk.path,), space=space).but(partitions=names)
        placed = plan_room(self._machine, self.disk, wanted, self._selection, 0, "")
        if isinstance(placed, Finding):
            return placed
        too_full = next((f for f in placed.findings if f.code == "too-full"), None)
        shrink = placed.room.shrink if placed.room else None
        return Way(room_taken(placed.planned[0]), shrink, too_full)

    def objection(self, part: BlockDevice) -> Finding | None:
        """To erasing it. One that is too small may still do with its neighbours."""
        way = self.judge(None, [part])
        return way if isinstance(way, Finding) and way.code != "no-room" else None

    def most_from_partitions(self) -> int:
        """0 if no neighbours that may be erased are large enough."""
        runs = itertools.groupby(self.disk.partitions, lambda part: self.objection(part) is None)
        ways = (self.judge("free", list(parts)) for is_erasable, parts in runs if is_erasable)
        return max((way.size for way in ways if isinstance(way, Way)), default=0)

    def is_any_possible(self) -> bool:
        """Erasing a disk's only partition shares it with nothing."""
        machine, disk = self._machine, self.disk
        if not disk.partitions or sharing_obstacles(machine, disk):
            return False
        return (
            isinstance(self.judge("free"), Way)
            or isinstance(self.judge("shrink"), Way)
            or (len(disk.partitions) > 1 and self.most_from_partitions() > 0)
        )


def offers_sharing(machine: Machine, disk: Disk, source: Source) -> bool:
    """The system's own disk does even without a way, so that its owner can learn why."""
    if sharing_obstacles(machine, disk):
        return False
    return disk.path in disks.system_disks(machine) or Ways(machine, disk, source).is_any_possible()


def chosen_disks(machine: Machine, answers: Answers) -> tuple[Disk, ...] | Finding:
    """Whether they are erased or shared."""
    if not answers.target.shares_disk:
        return find_targets(machine, answers)
    found = find_shared_disk(machine, answers.target)
    return found if isinstance(found, Finding) else (found,)


def named_partitions(disk: Disk, target: Target) -> list[BlockDevice]:
    return [part for part in disk.partitions if any(map(part.answers_to, target.partitions))]
