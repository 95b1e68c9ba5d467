import asyncio
import sys
from typing import NoReturn

import click

from zinstall.cli.console.output import json_option, say, say_findings, say_json, say_wrapped
from zinstall.control.alarms import OWNERS_COMMAND, send_test, tell_of_changes
from zinstall.control.health import check_health
from zinstall.model.errors import BadInput, Failure
from zinstall.planner.health.findings import health_findings, needs_attention, verdict_text
from zinstall.planner.health.wording import sections
from zinstall.system.host import Host


@click.command()
@click.option(
    "--notify", is_flag=True, help="Only raise alarms for what has changed, as is done daily."
)
@click.option("--test", is_flag=True, help="Only send a test alarm.")
@json_option
def health(notify: bool, test: bool, as_json: bool) -> None:
    """How the pools and their disks are doing. The status is 1 if something needs attention."""
    if notify + test + as_json > 1:
        raise BadInput("--notify, --test and --json do not go together.")
    if test:
        _send_test()
    report = asyncio.run(check_health(Host()))
    findings = health_findings(report)
    if notify:
        if failures := asyncio.run(tell_of_changes(Host(), report, findings)):
            raise Failure("\n".join(failures))
        return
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


def _send_test() -> NoReturn:
    outcomes = asyncio.run(send_test(Host()))
    for channel, trouble in outcomes.items():
        say(f"Failed: {channel}. {trouble}" if trouble else f"Sent: {channel}")
    if len(outcomes) == 1:
        say_wrapped(
            "Alarms also show at login. To hear of them sooner, install a mailer, or put a program "
            f"at {OWNERS_COMMAND}."
        )
    sys.exit(int(any(outcomes.values())))
