import asyncio
import os
import uuid

import click

from zinstall.cli.console import erase_consent
from zinstall.cli.console.following import follow_to_the_end
from zinstall.cli.console.output import json_option
from zinstall.cli.console.passphrases import (
    obtain_passphrase,
    passphrase_option,
    source_passphrase_option,
)
from zinstall.control.runs import RunControl, require_root
from zinstall.model.errors import BadInput
from zinstall.model.event import Request
from zinstall.planner.storage.erasing import UNCOPIED, guarded


@click.command()
@click.argument("disk", required=False)
@click.option(
    "--erase", metavar="DISK", help="Name the old system's disk, and confirm that it is erased."
)
@click.option(
    "--erase-uncopied", is_flag=True, help="Go on even if it holds files that were never copied."
)
@click.option("--dry-run", is_flag=True, help="Only show the findings and commands.")
@passphrase_option
@source_passphrase_option
@json_option
def reclaim(
    disk: str | None,
    erase: str | None,
    erase_uncopied: bool,
    dry_run: bool,
    passphrase_file: str | None,
    source_passphrase_files: tuple[str, ...],
    as_json: bool,
) -> None:
    """On a committed system: remove the old one from DISK, and give its room to the pool."""
    if not (disk := disk or erase):
        raise BadInput("Name the old system's disk, as in `zinstall reclaim --erase DISK`.")
    erase_consent.require_same_disk(erase, disk, "to reclaim")
    if not erase and not dry_run:
        erase_consent.require_terminal(disk, as_json)
    require_root()
    control, run_id, name = RunControl(), str(uuid.uuid4()), os.path.realpath(disk)
    asyncio.run(control.refuse_second_run())
    _, known = erase_consent.known_system(control, name, source_passphrase_files)
    plan = asyncio.run(control.plan_reclaim(asyncio.run(control.probe()), name, run_id))
    plan = guarded(plan, known, [UNCOPIED] * erase_uncopied)
    job = erase_consent.show_plan(plan, dry_run, as_json)
    if dry_run:
        return
    if not erase:
        erase_consent.ask_for_phrase(f"erase {plan.erased[0].path.removeprefix('/dev/')}")
    passphrase = obtain_passphrase(passphrase_file, is_new=False) if job.needs_passphrase else None

    async def run() -> None:
        await control.begin(plan, run_id, Request(passphrase=passphrase))
        await follow_to_the_end(control, as_json)

    asyncio.run(run())
