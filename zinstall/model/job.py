"""What a run does to a layout. Commands are derived from this, so no journal holds any."""

from collections.abc import Callable
from operator import not_
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

from zinstall.model.base import Frozen
from zinstall.model.layout import Layout, PoolRole, SwapPlan, TargetDisk, disks_text
from zinstall.model.names import Guid, PackageName, PoolGuid, PoolName
from zinstall.model.origin import Origin
from zinstall.model.room import Bytes, Reclaiming, Room

Workflow = Literal["convert", "attach", "backup", "reclaim", "grow"]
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


class Original(Frozen):
    """The system that a backup disk replicates."""

    pools: dict[PoolRole, PoolName]
    swap: SwapPlan | None = None
    is_first_backup: bool = True
    included: tuple[str, ...] = ()
    """Data pools by name, and other filesystems by mount point, that the disk is to hold too."""
    excluded: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()
    """Those that are neither in the backup nor excluded, and so make it incomplete."""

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
    def needs_passphrase(self) -> bool:
        """A running system has its native key loaded."""
        return self.layout.luks


class BackupJob(Job):
    workflow = "backup"

    replica_of: Original

    @property
    def erases(self) -> bool:
        return self.replica_of.is_first_backup

    @property
    def needs_passphrase(self) -> bool:
        """Datasets with native encryption are sent still encrypted."""
        only_sends = not self.erases and not self.replica_of.filesystems
        return self.layout.luks if only_sends else self.layout.encrypted

    @property
    def lacking(self) -> tuple[str, ...]:
        return self.replica_of.lacking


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
    room: Room | None = None
    reclaiming: Reclaiming | None = None
    position: Annotated[int, Field(ge=0)] | None = None
    grown: dict[Guid, Bytes] = {}


_MARKED_BY: dict[str, type[Job]] = {
    "replica_of": BackupJob,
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
