"""The health of the pools and their disks, with what is known of their backups."""

from steps.backup.records import BackupState, known_replicas
from zinstall.model.errors import Refused, Unreadable
from zinstall.model.health import HealthReport
from zinstall.planner.backup.other_data import summaries
from zinstall.probe.health import probe_health
from zinstall.probe.other_data import probe_storage_names
from zinstall.system.host import Host


async def check_health(host: Host) -> HealthReport:
    report = await probe_health(host)
    if not any(pool.is_own for pool in report.pools):
        return report
    try:
        replicas = known_replicas(BackupState(host))
    except Unreadable as error:
        return report.but(backups_trouble=str(error))
    except Refused:  # only root may read it
        return report
    return report.but(backups=tuple(summaries(probe_storage_names(host), replicas)))
