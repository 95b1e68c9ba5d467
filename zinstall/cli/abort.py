import asyncio
import os

import click

from steps.common.target import Target
from zinstall.cli.console.output import say
from zinstall.cli.console.passphrases import control_with, source_passphrase_option, unlocking
from zinstall.control.backups import BackupControl, control_in_charge
from zinstall.control.runs import RunControl
from zinstall.model.errors import BadInput, HoldsWork, Refused
from zinstall.model.job import room_of


@click.command()
@click.option(
    "--wipe", multiple=True, metavar="DISK", help="Also wipe the target; name each of its disks."
)
@click.option(
    "--even-if-booted",
    is_flag=True,
    help="With --wipe, or on a shared disk: go on even if the new system was booted or written to.",
)
@source_passphrase_option
def abort(
    wipe: tuple[str, ...], even_if_booted: bool, source_passphrase_files: tuple[str, ...]
) -> None:
    """End the run: release the target, start the services, remove the firmware entry.

    On a disk that is shared, this also removes the new system and gives its room back.
    """
    control = asyncio.run(control_in_charge(control_with(source_passphrase_files)))
    unlocking(control, lambda: _abort(control, wipe, even_if_booted))


async def _abort(control: RunControl, wipe: tuple[str, ...], even_if_booted: bool) -> None:
    if wipe:
        job = (await control.existing()).journal.job
        if job.workflow in ("reclaim", "grow"):
            raise BadInput("That disk holds this system, or did. Abort without --wipe.")
        found = await Target(control.host, job.layout, job.disks).disks()
        if {disk.path for disk in found.values()} != set(map(os.path.realpath, wipe)):
            targets = " and ".join(disk.stable_path for disk in found.values())
            raise BadInput(f"--wipe names {', '.join(wipe)}, but this run's target is {targets}.")
    try:
        await control.abort(say, bool(wipe), even_if_booted)
    except HoldsWork as error:
        raise Refused(f"{error} To wipe it all the same, add --even-if-booted.") from None
    ended = control.state.load()
    is_cleared = ended and (ended.workflow in ("reclaim", "grow") or room_of(ended.job))
    say(
        "The run is ended."
        if wipe or is_cleared or isinstance(control, BackupControl)
        else (
            "The run is ended. The target keeps what was copied; "
            "`zinstall abort --wipe DISK` clears it."
        )
    )
