import asyncio
import sys

import click

from zinstall.cli.console.output import say_findings, say_wrapped
from zinstall.control.guard import guard_system
from zinstall.control.health import check_health
from zinstall.control.runs import RunControl
from zinstall.planner.health.boot import boot_findings
from zinstall.planner.health.findings import needs_attention
from zinstall.system.host import Host


@click.command()
def guard() -> None:
    """In a converted system: install or renew what keeps it booting through upgrades.

    It also sets up GRUB and the initramfs anew, and replaces the system's copy of zinstall with
    this one. The status is 1 if the boot still needs attention.
    """
    host = Host()
    asyncio.run(guard_system(RunControl(host), say_wrapped))
    findings = tuple(boot_findings(asyncio.run(check_health(host))))
    say_findings(findings)
    sys.exit(int(needs_attention(findings)))
