import asyncio

import click

from steps.convert import NODES
from steps.convert.run import Conversion
from zinstall.engine.state import State
from zinstall.engine.worker import serve
from zinstall.system.host import Host


@click.command(hidden=True)
def worker() -> None:
    """The process that does the work. Only zinstall starts it."""
    asyncio.run(serve(State(Host()), NODES, Conversion))
