import asyncio

import click

from zinstall.cli.console.output import say
from zinstall.control.first_boot import FirstBootControl
from zinstall.control.runs import RunControl


@click.command(hidden=True)
def arrive() -> None:
    """Check and commit the new system. Only the first boot of a switch runs it."""
    say(asyncio.run(FirstBootControl(RunControl()).arrive()))
