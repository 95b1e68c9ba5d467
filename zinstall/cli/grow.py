import asyncio
import uuid

import click

from zinstall.cli.console import erase_consent
from zinstall.cli.console.following import follow_to_the_end
from zinstall.cli.console.output import json_option
from zinstall.cli.console.passphrases import obtain_passphrase, passphrase_option
from zinstall.control.runs import RunControl
from zinstall.model.event import Request
from zinstall.planner.room.grow import plan_grow


@click.command()
@click.option("--dry-run", is_flag=True, help="Only show the findings and commands.")
@passphrase_option
@json_option
def grow(dry_run: bool, passphrase_file: str | None, as_json: bool) -> None:
    """On a converted system: extend the root pool into the unallocated space behind it."""
    control = RunControl()
    system = asyncio.run(control.existing_system())
    asyncio.run(control.refuse_second_run())
    plan = plan_grow(asyncio.run(control.probe()), system)
    job = erase_consent.show_plan(plan, dry_run, as_json)
    if dry_run:
        return
    passphrase = obtain_passphrase(passphrase_file, is_new=False) if job.needs_passphrase else None

    async def run() -> None:
        await control.begin(plan, str(uuid.uuid4()), Request(passphrase=passphrase))
        await follow_to_the_end(control, as_json)

    asyncio.run(run())
