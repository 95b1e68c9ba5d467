import asyncio
import os

import click

from steps.convert.target import Target
from zinstall.cli.control import Control
from zinstall.cli.output import say
from zinstall.model.errors import BadInput


@click.command()
@click.option("--wipe", metavar="DISK", help="Also wipe the target. Naming it is the confirmation.")
@click.option(
    "--even-if-booted", is_flag=True, help="With --wipe: also if the new system was used."
)
def abort(wipe: str | None, even_if_booted: bool) -> None:
    """End the run: release the target, start the services, remove the firmware entry."""
    asyncio.run(_abort(Control(), wipe, even_if_booted))


async def _abort(control: Control, wipe: str | None, even_if_booted: bool) -> None:
    if wipe:
        disk = await Target(control.host, (await control.existing()).journal.layout).disk()
        if not disk.answers_to(os.path.realpath(wipe)):
            raise BadInput(f"--wipe names {wipe}, but this run's target is {disk.stable_path}.")
    await control.abort(say, bool(wipe), even_if_booted)
    say(
        "The run is ended."
        if wipe
        else (
            "The run is ended. The target keeps what was copied; "
            "`zinstall abort --wipe DISK` clears it."
        )
    )
