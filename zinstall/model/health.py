"""How the pools in use, and their disks, are doing."""

from zinstall.model.backup import BackupSummary, Schedule
from zinstall.model.base import Frozen
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding
from zinstall.model.pools import PoolReport
from zinstall.model.recovery import Fault


class PoolHealth(PoolReport):
    """Sizes are in bytes, and times in seconds since 1970. None means not known."""

    used: int | None = None
    available: int | None = None
    latest_snapshot: str = ""
    latest_snapshot_time: int | None = None
    holders: dict[str, str] = {}
    """The disk under each device that is attached."""
    made_by_zinstall: bool = False
    holds_system: bool = False
    """The running system's / or /boot is on it."""
    trouble: str = ""
    """Why ZFS could not be asked."""

    @property
    def is_stopped(self) -> bool:
        return self.state not in ("ONLINE", "DEGRADED")

    @property
    def is_own(self) -> bool:
        """Whether `zinstall attach` and `zinstall backup` would act on it."""
        return self.made_by_zinstall and self.holds_system


class HealthReport(Frozen):
    time: float
    pools: tuple[PoolHealth, ...] = ()
    disks: tuple[Disk, ...] = ()
    backups: tuple[BackupSummary, ...] | None = None
    """None where they are not known: on a system that zinstall did not make, and without root."""
    schedule: Schedule = "off"
    backups_trouble: str = ""
    """Why the list of backup disks, which is there, cannot be read."""
    boot_faults: tuple[Fault, ...] | None = None
    """None where the boot chain was not audited."""
    kernels: tuple[str, ...] = ()
    """Oldest first."""
    started_kernel: str = ""
    upgrade_findings: tuple[Finding, ...] = ()
    in_clear: tuple[str, ...] = ()
    """Disks on which the old system has unencrypted what the pool encrypts."""
    boot_trouble: str = ""
    """Why an audit that was begun did not end."""
