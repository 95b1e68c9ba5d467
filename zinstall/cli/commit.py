import asyncio
import sys

import click

from zinstall.cli.console.output import json_option, say_findings, say_json, say_wrapped
from zinstall.cli.console.passphrases import (
    ask_source_passphrase,
    control_with,
    source_passphrase_option,
)
from zinstall.control.first_boot import FirstBootControl
from zinstall.model.errors import Refused
from zinstall.model.finding import blockers
from zinstall.model.journal import SOURCE_PASSPHRASE


@click.command()
@click.option("--force", is_flag=True, help="Commit even if a check fails.")
@source_passphrase_option
@json_option
def commit(force: bool, source_passphrase_files: tuple[str, ...], as_json: bool) -> None:
    """In the new system: check its pools, mounts and units, and make it the one that starts."""
    first_boot = FirstBootControl(control := control_with(source_passphrase_files))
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
