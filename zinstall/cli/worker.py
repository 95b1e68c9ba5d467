import asyncio

import click

from steps.workflows import WORKFLOWS
from zinstall.engine.worker import serve
from zinstall.system.host import Host


@click.command(hidden=True)
@click.option("--backup", is_flag=True)
def worker(backup: bool) -> None:
    """The process that does the work. Only zinstall starts it."""
    state = WORKFLOWS["backup" if backup else "convert"].state_type(Host())
    asyncio.run(serve(state, lambda journal: WORKFLOWS[journal.workflow]))
