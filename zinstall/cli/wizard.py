import asyncio
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import click

from zinstall.cli.console.output import say_wrapped
from zinstall.control.backups import BackupControl
from zinstall.control.bench import BenchControl
from zinstall.control.documents import load_answers, load_machine
from zinstall.control.environments import EnvironmentControl
from zinstall.control.first_boot import FirstBootControl
from zinstall.control.health import check_health
from zinstall.control.on_stick import OnStickControl, is_stick
from zinstall.control.recovery import RecoveryControl
from zinstall.control.rescue_system import RescueSystemControl
from zinstall.control.restoring import RestoreControl
from zinstall.control.runs import RunControl
from zinstall.control.stick import StickControl
from zinstall.engine.machine import crash_report
from zinstall.model.answers import Source
from zinstall.model.errors import BadInput, Failure, UserError
from zinstall.model.health import HealthReport
from zinstall.model.machine import Machine
from zinstall.planner.recovery.wording import opened_text, release_advice
from zinstall.system.threads import in_thread

if TYPE_CHECKING:
    from screens.app import WizardApp


class _WizardControl(RunControl):
    async def probe(self, source: Source | None = None) -> Machine:
        """Opening a disk that hangs would otherwise freeze the screen."""
        look = super().probe
        if source and source.root != "/":
            return await look(source)  # what that opens must be closed even if the user quits
        return await in_thread(lambda _: asyncio.run(look(source)))

    def warn_once(self, warning: str) -> None:
        """The home screen shows it."""

    async def health(self) -> HealthReport:
        return await check_health(self.host)


def load_wizard(
    dry_run: bool, machine_file: str | None, answers_file: str | None
) -> Callable[[], None]:
    """Returns what opens it."""
    saved = None if answers_file is None else load_answers(answers_file)
    recorded = load_machine(machine_file) if machine_file else None
    streams = sys.stdin, sys.stdout, sys.stderr  # Textual draws on the last
    if not all(stream.isatty() for stream in streams) or os.environ.get("TERM") == "dumb":
        raise BadInput(
            "The wizard needs a terminal. Without one, use `zinstall disks`, `plan`, `convert` "
            "and `resume`; see --help."
        )
    from screens.app import WizardApp  # Textual is slow to load, and only needed here

    control, looks_only = _WizardControl(), dry_run or recorded or os.geteuid() != 0
    recovery_control = None if looks_only else RecoveryControl()
    first_boot, backups, speed = (
        (None, None, None)
        if looks_only
        else (FirstBootControl(control), BackupControl(), BenchControl())
    )
    environments = None if looks_only else EnvironmentControl(control)
    host = control.host
    app = WizardApp(
        control,
        dry_run,
        recorded,
        recovery_control,
        first_boot,
        backups,
        speed,
        saved,
        environments,
        sticks=None if looks_only else StickControl(control),
        rescue_system=None if looks_only else RescueSystemControl(),
        on_stick=None if looks_only or not is_stick(host) else OnStickControl(host),
        restores=None if looks_only else RestoreControl(host),
    )
    return partial(_open, app, recovery_control)


def _open(app: "WizardApp", recovery_control: RecoveryControl | None) -> None:
    farewell = app.run()
    if app.crash:
        raise Failure(
            "The wizard crashed. A run that had started goes on; `zinstall status` shows it.\n"
            f"{crash_report(app.crash)}"
        )
    if farewell:
        click.echo(farewell)
    try:
        if recovery_control and (journal := recovery_control.journal()):
            say_wrapped(f"{opened_text(journal)} {release_advice(journal)}")
    except UserError as error:
        say_wrapped(str(error))
    sys.exit(app.return_code)
