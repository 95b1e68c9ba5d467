import os
import sys

import click

from zinstall.cli.control import Control
from zinstall.cli.documents import load_machine
from zinstall.engine.machine import crash_report
from zinstall.model.errors import BadInput, Failure


def open_wizard(dry_run: bool, machine_file: str | None) -> None:
    recorded = load_machine(machine_file) if machine_file else None
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise BadInput(
            "The wizard needs a terminal. Without one, use `zinstall disks`, `plan`, `convert` "
            "and `resume`; see --help."
        )
    from screens.app import WizardApp  # Textual is slow to load, and only needed here

    app = WizardApp(Control(), dry_run=dry_run, recorded=recorded)
    farewell = app.run()
    if app.crash:
        raise Failure(
            "The wizard crashed. A run that had started goes on; `zinstall status` shows it.\n"
            f"{crash_report(app.crash)}"
        )
    if farewell:
        click.echo(farewell)
    sys.exit(app.return_code)
