"""The daily health check, and the scheduled backups.

Every boot environment has all of these, and the shared state folder says whether there is a
schedule, so that a rollback does not end it.
"""

import assets
from zinstall.model.paths import BACKUP_FOLDER

SCHEDULED = f"{BACKUP_FOLDER}/scheduled"
BACKUP_TIMER = "zinstall-backup.timer"
_HEALTH_TIMER = "zinstall-health.timer"
_UNITS = "/etc/systemd/system"


def timer_files() -> dict[str, str]:
    def backing_up(description: str, options: str) -> str:
        return assets.render(
            "zinstall-backup.service", description=description, options=options, flag=SCHEDULED
        )

    units = (BACKUP_TIMER, _HEALTH_TIMER, "zinstall-health.service")
    wanting = f"[Unit]\nWants={BACKUP_TIMER} {_HEALTH_TIMER}\n"
    return {
        **{f"{_UNITS}/{unit}": assets.render(unit, flag=SCHEDULED) for unit in units},
        f"{_UNITS}/zinstall-backup.service": backing_up("Make the backups that are due", "--due"),
        f"{_UNITS}/zinstall-backup@.service": backing_up("Serve a backup disk", "--plugged-in %i"),
        f"{_UNITS}/timers.target.d/zinstall.conf": wanting,
        "/etc/udev/rules.d/90-zinstall-backup.rules": assets.render("zinstall-backup.rules"),
    }
