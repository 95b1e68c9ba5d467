import asyncio

import click

from steps.workflows import WORKFLOWS
from zinstall.engine.state import State
from zinstall.engine.worker import serve
from zinstall.system.host import Host


@click.command(hidden=True)
def worker() -> None:
    """The process that does the work. Only zinstall starts it."""
    asyncio.run(serve(State(Host()), WORKFLOWS))
