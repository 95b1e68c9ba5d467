import asyncio

import click

from zinstall.cli.console.output import json_option
from zinstall.cli.console.passphrases import (
    control_with,
    passphrase_option,
    source_passphrase_option,
)
from zinstall.cli.resume import restart, until_option
from zinstall.model.event import Request


@click.command()
@click.option(
    "--overwrite-booted",
    is_flag=True,
    help="If the new system was booted or written to: snapshot it, then overwrite it.",
)
@until_option
@passphrase_option
@source_passphrase_option
@json_option
def sync(
    overwrite_booted: bool,
    until: str | None,
    passphrase_file: str | None,
    source_passphrase_files: tuple[str, ...],
    as_json: bool,
) -> None:
    """Bring the copy up to date with this system, and redo the boot step."""
    control = control_with(source_passphrase_files, passphrase_file)
    request = Request(until=until, sync_again=True, overwrite_booted=overwrite_booted)
    restart(control, asyncio.run(control.existing()), request, passphrase_file, as_json)
