import asyncio
import os
import sys
import uuid

import click

from zinstall.cli.control import Control, require_root
from zinstall.cli.following import follow_to_the_end
from zinstall.cli.output import json_option, say, say_findings, say_json, say_stages
from zinstall.cli.passphrase import obtain_passphrase, passphrase_option
from zinstall.model.disk import Disk
from zinstall.model.errors import BadInput, Refused
from zinstall.model.event import Request
from zinstall.model.finding import blockers
from zinstall.model.text import printable
from zinstall.planner.attach import plan_attach
from zinstall.planner.disks import contents


@click.command()
@click.argument("disk")
@click.option("--erase", metavar="DISK", help="Confirms the disk, instead of typing.")
@click.option(
    "--erase-other-systems", is_flag=True, help="Also if it holds Windows or a conversion."
)
@click.option("--install-missing", is_flag=True, help="Allow installing the missing packages.")
@click.option("--dry-run", is_flag=True, help="Only show the findings and commands.")
@passphrase_option
@json_option
def attach(
    disk: str,
    erase: str | None,
    erase_other_systems: bool,
    install_missing: bool,
    dry_run: bool,
    passphrase_file: str | None,
    as_json: bool,
) -> None:
    """On a converted system: erase DISK, and mirror onto it or replace a dead member with it."""
    if erase and os.path.realpath(erase) != os.path.realpath(disk):
        raise BadInput(f"--erase names {erase}, but the disk to attach is {disk}.")
    if not erase and not dry_run and (as_json or not sys.stdin.isatty()):
        raise BadInput(f"There is no terminal to confirm on. Add --erase {disk}.")
    require_root()
    control, run_id = Control(), str(uuid.uuid4())
    status = asyncio.run(control.status())
    if status is None:
        raise Refused(
            f"There is no journal in {control.state.folder}, so zinstall does not know these pools."
        )
    asyncio.run(control.refuse_second_run())
    machine = asyncio.run(control.probe())
    name = os.path.realpath(disk)
    plan = plan_attach(
        machine, status.journal.layout, name, run_id, install_missing, erase_other_systems
    )
    if plan.layout is None or blockers(plan.findings):
        raise Refused("\n".join(map(str, blockers(plan.findings))))
    if as_json:
        say_json(
            {"kind": "plan", **plan.model_dump(include=None if dry_run else {"findings"})}, None
        )
    else:
        say_findings(plan.findings)
        say_stages(plan.stages if dry_run else ())
    if dry_run:
        return
    if not erase:
        _confirm(next(found for found in machine.disks if found.answers_to(name)))
    passphrase = obtain_passphrase(passphrase_file, is_new=False) if plan.layout.luks else None

    async def run() -> None:
        await control.begin(plan, run_id, Request(passphrase=passphrase))
        await follow_to_the_end(control, as_json)

    asyncio.run(run())


def _confirm(disk: Disk) -> None:
    phrase = f"erase {disk.path.removeprefix('/dev/')}"
    say(printable(f"Everything on {disk.path} will be erased: {disk.description}."))
    say(f"Present contents: {contents(disk)}")
    if (
        click.prompt(f'To begin, type "{phrase}"', default="", show_default=False).split()
        != phrase.split()
    ):
        raise Refused("Not confirmed, so nothing was erased.")
