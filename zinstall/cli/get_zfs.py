import asyncio

import click

from zinstall.cli.console.output import say
from zinstall.cli.console.working import with_progress
from zinstall.control.rescue_system import RescueSystemControl
from zinstall.control.runs import require_root


@click.command("get-zfs")
def get_zfs() -> None:
    """In a rescue system that has apt: install ZFS there, until its next boot."""
    require_root()
    control = RescueSystemControl()
    if asyncio.run(control.lacks_zfs()):
        with_progress(control.get_zfs, "`zinstall get-zfs` goes on.")
    else:
        control.require_rescue_system()
    say("This system has ZFS.")
