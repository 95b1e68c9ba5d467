import asyncio

import click

from zinstall.cli.console.output import say
from zinstall.control.runs import RunControl
from zinstall.model.errors import Failure


@click.command("start-services")
def start_services() -> None:
    """Start the services that the run stopped."""
    control = RunControl()
    status = asyncio.run(control.existing())
    if not status.services_stopped:
        say("No services are stopped.")
        return
    if complaint := asyncio.run(control.start_services()):
        raise Failure(complaint)
    again = "sync" if status.journal.finished else "resume"
    say(f"The services are running. What they write stays on this disk until `zinstall {again}`.")
