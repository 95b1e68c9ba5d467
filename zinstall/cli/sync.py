import asyncio

import click

from zinstall.cli.control import Control
from zinstall.cli.following import until_option
from zinstall.cli.output import json_option
from zinstall.cli.passphrase import passphrase_option
from zinstall.cli.resume import restart
from zinstall.model.event import Request


@click.command()
@click.option(
    "--overwrite-booted",
    is_flag=True,
    help="If the new system has booted: snapshot it, then overwrite it.",
)
@until_option
@passphrase_option
@json_option
def sync(
    overwrite_booted: bool, until: str | None, passphrase_file: str | None, as_json: bool
) -> None:
    """Bring the copy up to date with this system, and redo the boot step."""
    control = Control()
    request = Request(until=until, sync_again=True, overwrite_booted=overwrite_booted)
    restart(control, asyncio.run(control.existing()), request, passphrase_file, as_json)
