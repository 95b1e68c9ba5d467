"""What a run does to a layout. Commands are derived from this, so no journal holds any."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

from zinstall.model.base import Frozen
from zinstall.model.layout import Layout, PoolRole, SwapPlan, TargetDisk, disks_text
from zinstall.model.names import PackageName, PoolGuid, PoolName
from zinstall.model.origin import Origin

Workflow = Literal["convert", "attach", "backup"]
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


class _Table(Origin, Layout):
    """Files and JSON have a job as one flat table, under the key `layout`."""

    boot_id: str
    packages: Packages
    attachment: Attachment | None = None
    replica_of: Original | None = None


def _from_table(value: object, validate: Callable[[object], _Table]) -> Job:
    if isinstance(value, Job):
        return value
    table = validate(value)

    def part(kind: type[Part], **parts: Frozen) -> Part:
        own = {name: getattr(table, name) for name in kind.model_fields.keys() - parts.keys()}
        return kind(**own, **parts)

    kind: type[Job] = (
        BackupJob if table.replica_of else AttachJob if table.attachment else ConvertJob
    )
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
