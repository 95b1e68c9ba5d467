import asyncio
import sys

import click

from zinstall.cli.console.output import json_option, say, say_findings, say_json, say_wrapped
from zinstall.control.health import check_health
from zinstall.planner.health.findings import health_findings, needs_attention, verdict_text
from zinstall.planner.health.wording import sections
from zinstall.system.host import Host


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
