import asyncio

import click

from steps.backup.records import BackupState
from steps.workflows import WORKFLOWS
from zinstall.engine.state import State
from zinstall.engine.worker import serve
from zinstall.system.host import Host


@click.command(hidden=True)
@click.option("--backup", is_flag=True)
def worker(backup: bool) -> None:
    """The process that does the work. Only zinstall starts it."""
    asyncio.run(serve((BackupState if backup else State)(Host()), WORKFLOWS))
