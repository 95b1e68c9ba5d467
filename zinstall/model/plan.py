"""A job as it is reviewed, with what was found on the way to it."""

from operator import not_
from typing import Annotated

from pydantic import Field

from zinstall.model.answers import Treatment
from zinstall.model.base import Frozen
from zinstall.model.command import Command
from zinstall.model.disk import Disk
from zinstall.model.errors import Refused
from zinstall.model.finding import Finding, blockers
from zinstall.model.job import AS_TABLE, UNDER_LAYOUT, Job
from zinstall.model.layout import Layout
from zinstall.model.names import (
    AbsolutePath,
)
from zinstall.model.quotas import Limit
from zinstall.model.room import Picture
from zinstall.model.smart import Ashift


class MountPlan(Frozen):
    target: str
    source: str
    filesystem: str
    used: int | None
    treatment: Treatment
    reason: str
    choices: tuple[Treatment, ...] = ()
    """What the user may choose instead. Empty when there is no choice."""
    virtual: bool = False


class Selection(Frozen):
    """The part of a plan that names the user's files, and so stays off the EFI partition."""

    exclude: tuple[AbsolutePath, ...] = ()
    mounts: tuple[MountPlan, ...] = ()
    swap_files: tuple[str, ...] = ()
    omitted: tuple[str, ...] = ()
    """btrfs snapshots, second views of a subvolume, and initramfs images that may hold keys."""
    dispensable: tuple[str, ...] = ()
    """Devices in fstab or crypttab that stay in use but lie on the old disk, which may go."""
    orphaned: tuple[str, ...] = ()
    """Mounts in fstab that need a folder which the new system may lack."""
    stable_names: dict[str, str] = {}
    """For names such as /dev/sdb1 in the lines that stay."""
    quotas: dict[str, tuple[Limit, ...]] = {}
    """By the mount point of each copied filesystem that has quotas turned on."""
    dropped_options: dict[str, tuple[str, ...]] = {}
    """By mount point, the options and quotas that the new system does without."""
    hidden_stores: tuple[str, ...] = ()
    """Container stores that the user agreed to go on with, although they will not work."""

    @property
    def left_out(self) -> tuple[str, ...]:
        return (*self.exclude, *self.swap_files, *self.omitted)


class Stage(Frozen):
    node: str
    commands: tuple[Command, ...]
    if_needed: tuple[Command, ...] = ()


class Change(Frozen):
    """A line of the copy's settings that is retired, added, or both."""

    file: str
    before: str | None = None
    after: str | None = None


class Plan(Frozen):
    findings: tuple[Finding, ...]
    selection: Selection
    ashift: Ashift | None = None
    job: Annotated[Annotated[Job, AS_TABLE] | None, UNDER_LAYOUT] = None
    """None when there is no usable target to lay out."""
    changes: tuple[Change, ...] = ()
    erased: Annotated[tuple[Disk, ...], Field(exclude=True)] = ()
    """The job's disks as they are now, if the run erases or changes them."""
    pictures: Annotated[tuple[Picture, ...], Field(exclude_if=not_)] = ()
    """Of a disk that is changed but not erased."""
    kernels: Annotated[tuple[str, ...], Field(exclude=True)] = ()

    @property
    def layout(self) -> Layout | None:
        return self.job.layout if self.job else None

    def require_job(self) -> Job:
        """Refuses, with every blocker, if the plan cannot be carried out."""
        obstacles = blockers(self.findings)
        if self.job is None or obstacles:
            raise Refused("\n".join(map(str, obstacles)))
        return self.job
