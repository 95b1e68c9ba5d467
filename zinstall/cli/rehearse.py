import asyncio
import sys
from typing import Literal

import click

from steps.first_boot import rehearse as stage
from steps.first_boot.disks import named_disks
from zinstall.cli.console.output import ProgressLine, json_option, say, say_json, say_wrapped
from zinstall.cli.console.passphrases import obtain_passphrase, passphrase_option, read_passphrase
from zinstall.control.first_boot import FirstBootControl
from zinstall.control.runs import RunControl
from zinstall.model.errors import BadInput
from zinstall.model.machine import Firmware
from zinstall.model.progress import Progress
from zinstall.model.rehearsal import Rehearsal, RehearsalResult
from zinstall.planner.text.wording import rehearsal_text
from zinstall.system import efi


@click.command()
@click.argument("disks", nargs=-1, metavar="[DISK|IMAGE]...")
@click.option(
    "--firmware",
    type=click.Choice(["uefi", "bios"]),
    help="For named disks. By default, this machine's own.",
)
@click.option(
    "--sector-size", type=click.Choice(["512", "4096"]), help="For image files. By default, 512."
)
@click.option(
    "--timeout", type=click.IntRange(1), metavar="SECONDS", help="How long to wait for the boot."
)
@passphrase_option
@json_option
def rehearse(
    disks: tuple[str, ...],
    firmware: Firmware | None,
    sector_size: Literal["512", "4096"] | None,
    timeout: int | None,
    passphrase_file: str | None,
    as_json: bool,
) -> None:
    """Boot the converted disks, or the named ones, in a virtual machine. Changes nothing."""
    if not disks and (firmware or sector_size):
        raise BadInput("--firmware and --sector-size go with disks or images that you name.")
    control, line = RunControl(), ProgressLine()
    passphrase = read_passphrase(passphrase_file) if passphrase_file else None
    if not disks and not passphrase and asyncio.run(control.existing()).journal.layout.encrypted:
        passphrase = obtain_passphrase(None, is_new=False)

    def show(latest: str) -> None:
        line.show(Progress(activity=f"Booting: {latest}"))

    async def run() -> RehearsalResult:
        if not disks:
            return await FirstBootControl(control).rehearse(passphrase, show, timeout)
        plan = Rehearsal(
            disks=await named_disks(control.host, disks, int(sector_size or 512)),
            firmware=firmware or ("uefi" if efi.is_in_use(control.host) else "bios"),
            seconds=timeout,
        )
        return await stage.rehearse(control.host, plan, passphrase, show)

    try:
        result = asyncio.run(run())
    finally:
        line.clear()
    if as_json:
        say_json(result.model_dump())
    else:
        if not result.passed and result.console:
            say("\n".join(["The console's last lines:", *(f"  {row}" for row in result.console)]))
        say_wrapped(rehearsal_text(result))
    sys.exit(0 if result.passed else 1)
