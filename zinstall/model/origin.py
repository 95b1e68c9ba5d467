"""What a system was converted from. That matters for as long as the old disks may be there."""

from zinstall.model.answers import RunOptions
from zinstall.model.base import Frozen
from zinstall.model.layout import Word
from zinstall.model.names import AbsolutePath, Subvolume


class RescueSource(Frozen):
    subvolume: Subvolume = ""
    encrypted: bool = False


class Origin(Frozen):
    source_uuid: str | None
    """The UUID of the root filesystem that is copied."""
    copied_mounts: tuple[AbsolutePath, ...]
    retired: tuple[str, ...]
    """Devices in fstab or crypttab that the new system must no longer use."""
    run: RunOptions
    may_decrypt: bool = True
    """Whether the answers allow a pool in the clear for what is encrypted there."""
    retired_arrays: tuple[Word, ...] = ()
    staying_names: tuple[str, ...] = ()
    """The UUIDs and LVM names of the old devices that the kernel line may go on naming."""
    source_stack: tuple[str, ...] = ()
    """The UUIDs under the old root, by which its disk is known when that is locked or idle."""
    uncopied: tuple[str, ...] = ()
    """Volumes on the old disk that the old system did not mount."""
    rescue: RescueSource | None = None
    """Set when the source is not running, and is opened read-only."""
    has_handover_menu: bool = False
    """Whether the old system's GRUB can start the new one, which a BIOS cannot be told to do."""

    @property
    def source(self) -> tuple[str, str]:
        """The root and subvolume by which the source is found again."""
        if self.rescue is None:
            return "/", ""
        return f"/dev/disk/by-uuid/{self.source_uuid}", self.rescue.subvolume

    @property
    def switches(self) -> bool:
        """Whether the final pass runs in a shutdown. A source that is not running has none."""
        return self.run.quiesce == "switch" and self.rescue is None

    @property
    def hands_over(self) -> bool:
        """Whether marks on the new disks tell the old system which of the two is in use."""
        return self.switches or self.has_handover_menu

    @property
    def root_uuids(self) -> set[str]:
        return set(filter(None, (self.source_uuid, *self.source_stack)))
