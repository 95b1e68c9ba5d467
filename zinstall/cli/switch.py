import asyncio
import time

import click

from steps.convert.switch.requests import require_switchable
from zinstall.cli.console.confirmation import confirm
from zinstall.cli.console.output import json_option, say_json, say_wrapped
from zinstall.cli.console.passphrases import passphrase_option
from zinstall.cli.resume import restart
from zinstall.control.runs import RunControl
from zinstall.model.errors import BadInput
from zinstall.model.event import Request
from zinstall.model.switch import MOST_UNLOCK_MINUTES, UNLOCK_MINUTES, Switch
from zinstall.planner.checks.encryption import unlocks_remotely
from zinstall.planner.text.switch import parse_time, switch_lines


@click.command()
@click.option("--yes", is_flag=True, help="Do not ask before rebooting.")
@click.option("--at", metavar="TIME", help="Wait until 03:00, say, or until 2031-05-17 03:00.")
@click.option("--cancel", is_flag=True, help="Call off a switch that waits for its time.")
@click.option(
    "--unlock-within",
    type=click.IntRange(1, MOST_UNLOCK_MINUTES),
    default=UNLOCK_MINUTES,
    metavar="MINUTES",
    help=f"How long the first boot waits for its passphrase. The default is {UNLOCK_MINUTES}.",
)
@passphrase_option
@json_option
def switch(
    yes: bool,
    at: str | None,
    cancel: bool,
    unlock_within: int,
    passphrase_file: str | None,
    as_json: bool,
) -> None:
    """Catch up, and move over to the prepared system in one reboot."""
    control = RunControl()
    if cancel and at is not None:
        raise BadInput("--cancel does not go with --at.")
    if cancel:
        asyncio.run(control.cancel_switch())
        _say("cancelled", "The switch is called off. `zinstall switch` begins another.", as_json)
        return
    moment = None if at is None else parse_time(at, time.time())
    wanted = Switch(at=moment, unlock_minutes=unlock_within)
    require_switchable(status := asyncio.run(control.existing()))
    layout = status.journal.layout
    is_remote = layout.encrypted and unlocks_remotely(asyncio.run(control.probe()))
    for line in switch_lines(layout, is_remote, wanted):
        _say("note", line, as_json)
    confirm("switch", yes, as_json)
    restart(control, status, Request(sync_again=True, switch=wanted), passphrase_file, as_json)


def _say(kind: str, text: str, as_json: bool) -> None:
    if as_json:
        say_json({"kind": kind, "text": text}, None)
    else:
        say_wrapped(text)
