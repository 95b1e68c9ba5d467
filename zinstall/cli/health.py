import asyncio
import sys

import click

from steps.backup.records import BackupState, known_replicas
from zinstall.cli.output import json_option, say, say_findings, say_json, say_wrapped
from zinstall.model.errors import Refused, Unreadable
from zinstall.model.health import HealthReport
from zinstall.planner.backup.other_data import summaries
from zinstall.planner.health.findings import health_findings, needs_attention, verdict_text
from zinstall.planner.health.wording import sections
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


@click.command()
@json_option
def health(as_json: bool) -> None:
    """How the pools and their disks are doing. The status is 1 if something needs attention."""
    report = asyncio.run(check_health(Host()))
    findings = health_findings(report)
    if as_json:
        listed = [finding.model_dump() for finding in findings]
        shown = {"path", "model", "serial", "size", "smart"}
        facts = report.model_dump(
            include={"pools": True, "backups": True, "disks": {"__all__": shown}}
        )
        say_json({"needs_attention": needs_attention(findings), "findings": listed, **facts})
    else:
        for title, rows in sections(report):
            say("\n".join([title, *(f"  {row}" for row in rows), ""]))
        say_findings(findings)
        say_wrapped(verdict_text(report, findings))
    sys.exit(int(needs_attention(findings)))
