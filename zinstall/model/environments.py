"""The saved states of a system: snapshots of its root and /boot, and boot environments."""

from typing import Literal

from zinstall.model.base import Frozen


class SavedState(Frozen):
    name: str
    """As commands take it. A snapshot's has its environment in front only if it needs that."""
    kind: Literal["snapshot", "environment"]
    environment: str
    snapshot: str = ""
    created: int
    why: str = ""
    packages: tuple[str, ...] = ()
    kernel: str = ""
    size: int = 0
    """The bytes that it alone holds."""
    running: bool = False
    default: bool = False
    once: bool = False
    fallback: bool = False
    kept: bool = False
    why_not: str = ""
    """What keeps it from being started."""

    @property
    def path(self) -> str:
        """Below the datasets that hold the roots and the /boots."""
        return f"{self.environment}@{self.snapshot}" if self.snapshot else self.environment


class Start(Frozen):
    """What GRUB is to start. An empty value is one that is not set."""

    start: str = ""
    once: str = ""
    once_token: str = ""
    fallback: str = ""
    fallback_as: str = ""
    fallback_kernel: str = ""
    remote: str = ""
    token: str = ""


class PackageChange(Frozen):
    name: str
    then: str | None
    now: str | None


class FileChange(Frozen):
    change: Literal["added", "removed", "changed"]
    path: str


class Comparison(Frozen):
    """From a saved state to the present."""

    name: str
    packages: tuple[PackageChange, ...]
    files: tuple[FileChange, ...]


class Rollback(Frozen):
    """What going to a saved state would do."""

    state: SavedState
    once: bool = False
    leaves: str
    """The environment that is left."""
    becomes: str
    """The environment that is started."""
    packages: tuple[PackageChange, ...] = ()
    data: dict[str, str] = {}
    """Folders in the root dataset that hold data, and of what kind."""
    untouched: tuple[str, ...] = ()
    """The mount points of the other datasets."""
    sets_up: bool = False
    """The system has no boot environments yet."""


class Version(Frozen):
    """A file or folder as one or more snapshots have it."""

    snapshot: str
    """The newest of them."""
    taken: int
    modified: int
    kind: Literal["file", "folder", "link", "other"]
    size: int
    is_current: bool = False
