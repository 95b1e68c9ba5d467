"""What a run does to a layout. Commands are derived from this, so no journal holds any."""

from collections.abc import Callable
from operator import not_
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

from zinstall.model.base import Frozen
from zinstall.model.far import FarSide
from zinstall.model.layout import Layout, PoolRole, SwapPlan, TargetDisk, disks_text
from zinstall.model.names import Guid, PackageName, PoolGuid, PoolName
from zinstall.model.origin import Origin
from zinstall.model.room import Bytes, Reclaiming, Room

Workflow = Literal["convert", "attach", "backup", "restore", "reclaim", "grow"]
MOST_PERIODS = 1000
Count = Annotated[int, Field(ge=0, le=MOST_PERIODS)]
Part = TypeVar("Part", bound=Frozen)


class Packages(Frozen):
    """What is to be installed. A conversion can do without the optional ones."""

    host: tuple[PackageName, ...] = ()
    target: tuple[PackageName, ...] = ()
    target_optional: tuple[PackageName, ...] = ()
    enable_contrib: bool = False


class Attachment(Frozen):
    """How the last disk of a layout joins pools that exist."""

    members: dict[PoolRole, PoolGuid]
    """The member of each pool that it mirrors or replaces."""
    replaces: TargetDisk | None = None
    holds_old_system: bool = False
    retires: Annotated[TargetDisk | None, Field(exclude_if=not_)] = None
    """A disk that still works. It stays in the layout until the new one can stand in for it."""


class History(Frozen):
    """Of how many days, weeks and months a destination keeps the last backup."""

    days: Count = 7
    weeks: Count = 4
    months: Count = 6


class Original(Frozen):
    """The system that a destination replicates, and how."""

    pools: dict[PoolRole, PoolName]
    swap: SwapPlan | None = None
    is_first_backup: bool = True
    included: tuple[str, ...] = ()
    """Data pools by name, and other filesystems by mount point, that the disk is to hold too."""
    excluded: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()
    """Those that are neither in the backup nor excluded, and so make it incomplete."""
    history: Annotated[History, Field(exclude_if=lambda kept: kept == History())] = History()
    rate: Annotated[int, Field(ge=0, exclude_if=not_)] = 0
    """The most bytes to send in a second."""
    far: Annotated[FarSide | None, Field(exclude_if=not_)] = None
    """Set if the destination is no disk. The job's layout is then the system's own."""
    tag: Annotated[str, Field(pattern=r"^([0-9a-f]{8})?$", exclude_if=not_)] = ""
    may_be_clear: Annotated[bool, Field(exclude_if=not_)] = False
    """What LUKS covers here may lie there without encryption."""
    changes_passphrase: Annotated[bool, Field(exclude_if=not_)] = False

    @property
    def taken_along(self) -> tuple[str, ...]:
        return tuple(name for name in self.included if name not in self.lacking)

    @property
    def data_pools(self) -> tuple[str, ...]:
        return tuple(name for name in self.taken_along if not name.startswith("/"))

    @property
    def filesystems(self) -> tuple[str, ...]:
        return tuple(name for name in self.taken_along if name.startswith("/"))


class Job(Frozen):
    workflow: ClassVar[Workflow]

    layout: Layout
    """As it is once the job is done."""
    origin: Origin
    boot_id: str
    """Of the boot in which the disks were confirmed."""
    packages: Packages = Packages()

    @property
    def disks(self) -> tuple[TargetDisk, ...]:
        """The ones that it sets up."""
        return self.layout.disks

    @property
    def erases(self) -> bool:
        return True

    @property
    def erased_disks(self) -> tuple[TargetDisk, ...]:
        """Those on which it destroys what their signatures name."""
        return self.disks if self.erases else ()

    @property
    def disks_text(self) -> str:
        return disks_text(self.disks)

    @property
    def needs_passphrase(self) -> bool:
        return self.layout.encrypted

    @property
    def lacking(self) -> tuple[str, ...]:
        """What it ought to take along, and does not."""
        return ()


class ConvertJob(Job):
    workflow = "convert"

    room: Annotated[Room | None, Field(exclude_if=not_)] = None
    """Set if its disk is shared."""


def room_of(job: Job) -> Room | None:
    return job.room if isinstance(job, ConvertJob) else None


class AttachJob(Job):
    workflow = "attach"

    attachment: Attachment

    @property
    def disks(self) -> tuple[TargetDisk, ...]:
        return self.layout.disks[-1:]

    @property
    def layout_after(self) -> Layout:
        """Without the disk that it retires."""
        disks = tuple(disk for disk in self.layout.disks if disk != self.attachment.retires)
        return self.layout.but(
            disks=disks, topology=self.layout.topology if disks[1:] else "single"
        )

    def replaces_in(self, role: PoolRole) -> bool:
        """A working member of a mirror gets the new one beside it, and leaves afterwards."""
        has_parity = role == "rpool" and self.layout.topology.startswith("raidz")
        return bool(self.attachment.replaces) or has_parity

    @property
    def needs_passphrase(self) -> bool:
        """A running system has its native key loaded."""
        return self.layout.luks


class BackupJob(Job):
    workflow = "backup"

    replica_of: Original

    @property
    def far(self) -> FarSide | None:
        return self.replica_of.far

    @property
    def name(self) -> str:
        return self.far.address if self.far else self.layout.root_pool.name

    @property
    def tag(self) -> str:
        """Each destination has its own, in the names of its snapshots, so that they take turns."""
        return self.replica_of.tag or self.layout.disks[0].partition("rpool").guid[:8]

    @property
    def tops(self) -> dict[PoolRole, str]:
        """The datasets that stand for the system's pools at the destination."""
        if self.far:
            return far_tops(self.far)
        return {pool.role: pool.name for pool in self.layout.pools}

    @property
    def disks(self) -> tuple[TargetDisk, ...]:
        return () if self.far else self.layout.disks

    @property
    def disks_text(self) -> str:
        return self.far.address if self.far else super().disks_text

    @property
    def erases(self) -> bool:
        return self.replica_of.is_first_backup and not self.far

    @property
    def needs_passphrase(self) -> bool:
        """Datasets with native encryption are sent still encrypted."""
        if self.far:
            return False
        only_sends = not self.erases and not self.replica_of.filesystems
        return self.layout.luks if only_sends else self.layout.encrypted

    @property
    def lacking(self) -> tuple[str, ...]:
        return self.replica_of.lacking


class BackupSource(Frozen):
    """Where a backup lies: on another machine, or in these partitions of a disk."""

    description: str
    far: FarSide | None = None
    partitions: dict[PoolRole, Guid] = {}


class Restoring(Frozen):
    source: BackupSource
    snapshot: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.: -]+$")]
    pools: dict[PoolRole, PoolName]
    """As the system in the backup knows them."""
    swap: SwapPlan | None = None
    boots_here: bool = False


class RestoreJob(Job):
    workflow = "restore"

    restoring: Restoring


def far_tops(far: FarSide) -> dict[PoolRole, str]:
    return {"rpool": f"{far.dataset}/rpool", "bpool": f"{far.dataset}/bpool"}


def far_side_of(job: Job) -> FarSide | None:
    if isinstance(job, RestoreJob):
        return job.restoring.source.far
    return job.far if isinstance(job, BackupJob) else None


class ReclaimJob(Job):
    workflow = "reclaim"

    reclaiming: Reclaiming
    position: Annotated[int, Field(ge=0)] | None = None
    """Of the disk in the layout, if the pools are on it."""

    @property
    def home(self) -> TargetDisk | None:
        """That disk as it is at the end."""
        return None if self.position is None else self.layout.disks[self.position]

    @property
    def moves(self) -> bool:
        return bool(self.reclaiming.members)

    @property
    def layout_before(self) -> Layout:
        return self.layout.with_disk(self.home, self.reclaiming.disk) if self.home else self.layout

    @property
    def disks(self) -> tuple[TargetDisk, ...]:
        return (self.home,) if self.home and self.moves else ()

    @property
    def erased_disks(self) -> tuple[TargetDisk, ...]:
        return (self.reclaiming.disk,)

    @property
    def disks_text(self) -> str:
        return self.reclaiming.disk.description

    @property
    def needs_passphrase(self) -> bool:
        return self.layout.luks and self.home is not None


class GrowJob(Job):
    workflow = "grow"

    grown: dict[Guid, Bytes]
    """The root pool's partitions that get larger, with their sizes beforehand."""

    @property
    def layout_before(self) -> Layout:
        roots = ((disk, disk.partition("rpool")) for disk in self.layout.disks)
        disks = (disk.with_root_size(self.grown.get(root.guid, root.size)) for disk, root in roots)
        return self.layout.but(disks=tuple(disks))

    @property
    def disks(self) -> tuple[TargetDisk, ...]:
        return tuple(d for d in self.layout.disks if d.partition("rpool").guid in self.grown)

    @property
    def erases(self) -> bool:
        return False

    @property
    def needs_passphrase(self) -> bool:
        return self.layout.luks


class _Table(Origin, Layout):
    """Files and JSON have a job as one flat table, under the key `layout`."""

    boot_id: str
    packages: Packages
    attachment: Attachment | None = None
    replica_of: Original | None = None
    restoring: Restoring | None = None
    room: Room | None = None
    reclaiming: Reclaiming | None = None
    position: Annotated[int, Field(ge=0)] | None = None
    grown: dict[Guid, Bytes] = {}


_MARKED_BY: dict[str, type[Job]] = {
    "replica_of": BackupJob,
    "restoring": RestoreJob,
    "attachment": AttachJob,
    "reclaiming": ReclaimJob,
    "grown": GrowJob,
}


def _from_table(value: object, validate: Callable[[object], _Table]) -> Job:
    if isinstance(value, Job):
        return value
    table = validate(value)

    def part(kind: type[Part], **parts: Frozen) -> Part:
        own = {name: getattr(table, name) for name in kind.model_fields.keys() - parts.keys()}
        return kind(**own, **parts)

    kind = next((job for key, job in _MARKED_BY.items() if getattr(table, key)), ConvertJob)
    return part(kind, layout=part(Layout), origin=part(Origin))


def as_table(job: Job) -> dict[str, Any]:
    own = job.model_dump()
    return {**own.pop("layout"), **own.pop("origin"), "attachment": None, "replica_of": None, **own}


AS_TABLE = GetPydanticSchema(
    lambda _, handler: core_schema.no_info_wrap_validator_function(
        _from_table,
        handler.generate_schema(_Table),
        serialization=core_schema.plain_serializer_function_ser_schema(as_table),
    )
)
UNDER_LAYOUT = Field(alias="layout")
