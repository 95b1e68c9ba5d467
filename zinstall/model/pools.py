"""Pools as ZFS reports them, and those that a machine could import."""

from itertools import takewhile

from zinstall.model.base import Frozen


class Vdev(Frozen):
    """One row of a pool's table: the pool itself, a group, a heading such as "logs", or a disk."""

    name: str
    depth: int
    state: str = ""
    errors: tuple[str, ...] = ()
    """Read, write and checksum errors, as ZFS abbreviates them."""
    note: str = ""

    @property
    def former_path(self) -> str:
        """Of a device that is missing, and so goes by its GUID."""
        words = self.note.split()
        return words[words.index("was") + 1] if "was" in words[:-1] else ""


class PoolReport(Frozen):
    """One pool in the output of `zpool import` or `zpool status`."""

    name: str
    guid: str = ""
    state: str = ""
    status: str = ""
    action: str = ""
    scan: str = ""
    """One line for each scrub or resilver that is reported."""
    errors: str = ""
    rows: tuple[Vdev, ...] = ()

    @property
    def devices(self) -> tuple[Vdev, ...]:
        deeper = [row.depth for row in self.rows[1:]] + [0]
        rows = zip(self.rows, deeper, strict=False)
        return tuple(row for row, below in rows if row.depth and below <= row.depth)

    @property
    def data_devices(self) -> tuple[Vdev, ...]:
        return tuple(row for row in self.devices if self.above(row)[-1] is self.rows[0])

    @property
    def is_resilvering(self) -> bool:
        notes = " ".join(row.note for row in self.rows)
        is_due = "(resilvering)" in notes or "(awaiting resilver)" in notes
        return is_due or "resilver in progress" in self.scan

    def above(self, row: Vdev) -> tuple[Vdev, ...]:
        """The groups that hold one of `rows`, nearest first. The last is the pool or a heading."""
        found = [row]
        for earlier in reversed(self.rows[: self._place(row)]):
            if earlier.depth < found[-1].depth:
                found.append(earlier)
        return tuple(found[1:])

    def below(self, group: Vdev) -> tuple[Vdev, ...]:
        """The direct members of one of `rows`."""
        inside = takewhile(lambda row: row.depth > group.depth, self.rows[self._place(group) + 1 :])
        return tuple(row for row in inside if row.depth == group.depth + 1)

    def _place(self, row: Vdev) -> int:
        # Rows can be equal: every group that is being replaced in its first place is "replacing-0".
        return next(place for place, each in enumerate(self.rows) if each is row)


class LastUse(Frozen):
    """From the pool's own labels."""

    host: str = ""
    host_id: int = 0
    exported: bool = False

    @property
    def text(self) -> str:
        return f"{self.host or 'an unnamed machine'} (host id {self.host_id:08x})"


class FoundPool(PoolReport):
    disks: dict[str, str] = {}
    """Descriptions by device name."""
    volumes: tuple[str, ...] = ()
    """The UUIDs of the LUKS volumes that have to be opened to reach it."""
    last_use: LastUse | None = None
    used_elsewhere: bool = False
    is_for_boot: bool = False
    twins: tuple[str, ...] = ()
    """Devices that claim to be one and the same member, as a disk and its image do."""


class PoolScan(Frozen):
    pools: tuple[FoundPool, ...] = ()
    locked: tuple[str, ...] = ()
    """LUKS volumes that none of the passphrases opens."""
    imported: dict[str, str] = {}
    """The names of this machine's own pools, by GUID."""
    problems: tuple[str, ...] = ()
