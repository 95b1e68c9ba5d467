import asyncio
import sys

import click

from zinstall.cli.console.confirmation import confirm
from zinstall.cli.console.output import json_option, say, say_findings, say_json, say_wrapped
from zinstall.cli.console.passphrases import (
    ask_source_passphrase,
    control_with,
    source_passphrase_option,
)
from zinstall.control.first_boot import FirstBootControl
from zinstall.model.errors import BadInput, Refused
from zinstall.model.finding import blockers
from zinstall.model.journal import SOURCE_PASSPHRASE
from zinstall.model.text import printable


@click.command()
@click.option("--force", is_flag=True, help="Commit even if a check fails.")
@click.option("--undo", is_flag=True, help="Have the old system start again.")
@click.option("--yes", is_flag=True, help="With --undo: do not ask.")
@source_passphrase_option
@json_option
def commit(
    force: bool, undo: bool, yes: bool, source_passphrase_files: tuple[str, ...], as_json: bool
) -> None:
    """In the new system: check its pools, mounts and units, and make it the one that starts."""
    first_boot = FirstBootControl(control := control_with(source_passphrase_files))
    if (undo and force) or (yes and not undo):
        raise BadInput("--yes goes with --undo, and --force does not.")
    if undo:
        _undo(first_boot, yes, as_json)
        return
    findings = asyncio.run(first_boot.check_new_system())
    while any(f.code == SOURCE_PASSPHRASE for f in findings) and ask_source_passphrase(control):
        findings = asyncio.run(first_boot.check_new_system())
    goes_ahead = force or not blockers(findings)
    message = (
        asyncio.run(first_boot.make_default())
        if goes_ahead
        else "The boot order is unchanged. Mend that, or add --force."
    )
    if as_json:
        listed = [finding.model_dump() for finding in findings]
        say_json({"committed": goes_ahead, "message": message, "findings": listed})
    else:
        say_findings(findings)
        say_wrapped(message)
    sys.exit(0 if goes_ahead else Refused.exit_status)


def _undo(first_boot: FirstBootControl, yes: bool, as_json: bool) -> None:
    written = asyncio.run(first_boot.written_since_commit())
    if not as_json:
        if written is None:
            say_wrapped("ZFS cannot list what was written here. The old system lacks all of it.")
        elif written:
            say_wrapped("This was written here since the copy, and the old system lacks it:")
            say("\n".join(f"  {printable(change)}" for change in written))
        else:
            say_wrapped("Only logs and caches were written here since the copy.")
    confirm("undo", yes, as_json)
    message = asyncio.run(first_boot.undo_commit())
    if as_json:
        say_json({"committed": False, "message": message, "written_since": written})
    else:
        say_wrapped(message)
