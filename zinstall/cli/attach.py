import asyncio
import os
import uuid

import click

from zinstall.cli.console import erase_consent
from zinstall.cli.console.following import follow_to_the_end
from zinstall.cli.console.output import json_option
from zinstall.cli.console.passphrases import obtain_passphrase, passphrase_option
from zinstall.control.runs import RunControl, require_root
from zinstall.model.event import Request
from zinstall.planner.attach import plan_attach
from zinstall.planner.storage.erasing import consents_of, guarded


@click.command()
@click.argument("disk")
@click.option(
    "--replace",
    metavar="MEMBER",
    help="Take the place of this disk, which stays in the pools until DISK holds everything.",
)
@erase_consent.erasing_options
@passphrase_option
@json_option
def attach(
    disk: str,
    replace: str | None,
    erase: str | None,
    erase_other_systems: bool,
    erase_uncopied: bool,
    allow_failing: bool,
    install_missing: bool,
    source_passphrase_files: tuple[str, ...],
    dry_run: bool,
    passphrase_file: str | None,
    as_json: bool,
) -> None:
    """On a converted system: erase DISK, and mirror onto it or replace a member with it."""
    erase_consent.require_same_disk(erase, disk, "to attach")
    if not erase and not dry_run:
        erase_consent.require_terminal(disk, as_json)
    require_root()
    control, run_id = RunControl(), str(uuid.uuid4())
    name = os.path.realpath(disk)
    system, known = erase_consent.known_system(control, name, source_passphrase_files)
    asyncio.run(control.refuse_second_run())
    machine = asyncio.run(control.probe())
    plan = plan_attach(machine, system, name, run_id, install_missing, replace)
    plan = guarded(plan, known, consents_of(allow_failing, erase_uncopied, erase_other_systems))
    job = erase_consent.show_plan(plan, dry_run, as_json)
    if dry_run:
        return
    if not erase:
        erase_consent.confirm(next(found for found in machine.disks if found.answers_to(name)))
    passphrase = obtain_passphrase(passphrase_file, is_new=False) if job.needs_passphrase else None

    async def run() -> None:
        await control.begin(plan, run_id, Request(passphrase=passphrase))
        await follow_to_the_end(control, as_json)

    asyncio.run(run())
