import asyncio
import os

import click

from steps.common.target import Target
from zinstall.cli.console.output import say
from zinstall.control.backups import BackupControl, control_in_charge
from zinstall.control.runs import RunControl
from zinstall.model.errors import BadInput, HoldsWork, Refused


@click.command()
@click.option(
    "--wipe", multiple=True, metavar="DISK", help="Also wipe the target; name each of its disks."
)
@click.option(
    "--even-if-booted",
    is_flag=True,
    help="With --wipe: wipe even if the new system was booted or written to.",
)
def abort(wipe: tuple[str, ...], even_if_booted: bool) -> None:
    """End the run: release the target, start the services, remove the firmware entry."""
    asyncio.run(_abort(asyncio.run(control_in_charge(RunControl())), wipe, even_if_booted))


async def _abort(control: RunControl, wipe: tuple[str, ...], even_if_booted: bool) -> None:
    if wipe:
        job = (await control.existing()).journal.job
        found = await Target(control.host, job.layout, job.disks).disks()
        if {disk.path for disk in found.values()} != set(map(os.path.realpath, wipe)):
            targets = " and ".join(disk.stable_path for disk in found.values())
            raise BadInput(f"--wipe names {', '.join(wipe)}, but this run's target is {targets}.")
    try:
        await control.abort(say, bool(wipe), even_if_booted)
    except HoldsWork as error:
        raise Refused(f"{error} To wipe it all the same, add --even-if-booted.") from None
    say(
        "The run is ended."
        if wipe or isinstance(control, BackupControl)
        else (
            "The run is ended. The target keeps what was copied; "
            "`zinstall abort --wipe DISK` clears it."
        )
    )
