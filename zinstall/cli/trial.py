import asyncio

import click

from zinstall.cli.control import Control
from zinstall.cli.output import say_wrapped
from zinstall.cli.proof import Prover
from zinstall.planner.wording import TRIAL_TEXT


@click.command()
@click.option("--reboot", is_flag=True, help="Also reboot now.")
def trial(reboot: bool) -> None:
    """Have the next boot, and only that, start the new system. Needs UEFI."""
    prover = Prover(Control())
    asyncio.run(prover.arm_trial())
    say_wrapped(TRIAL_TEXT)
    if reboot:
        asyncio.run(prover.reboot())
