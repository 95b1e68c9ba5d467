import asyncio

import click

from zinstall.cli.console.output import say_wrapped
from zinstall.cli.console.passphrases import control_with, source_passphrase_option, unlocking
from zinstall.control.first_boot import FirstBootControl
from zinstall.model.errors import Stale
from zinstall.planner.text.wording import TRIAL_TEXT


@click.command()
@click.option("--reboot", is_flag=True, help="Also reboot now.")
@click.option(
    "--even-if-stale", is_flag=True, help="Go on even if the old system has changed since the copy."
)
@source_passphrase_option
def trial(reboot: bool, even_if_stale: bool, source_passphrase_files: tuple[str, ...]) -> None:
    """Have the next boot, and only that, start the new system. Needs UEFI, or one disk."""
    control = control_with(source_passphrase_files)
    first_boot = FirstBootControl(control)
    try:
        unlocking(control, lambda: first_boot.arm_trial(even_if_stale))
    except Stale as stale:
        raise Stale(f"{stale} To leave the changes behind, add --even-if-stale.") from None
    say_wrapped(TRIAL_TEXT)
    if reboot:
        asyncio.run(first_boot.reboot())
