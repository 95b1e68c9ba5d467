import asyncio

import click

from zinstall.cli.console.output import json_option, say
from zinstall.control.backups import BackupControl, control_in_charge
from zinstall.control.bug_report.bundle import gather, write_bundle
from zinstall.control.runs import RunControl, require_root
from zinstall.engine.events import EventReader, event_json
from zinstall.model.errors import BadInput, Refused
from zinstall.model.event import Event
from zinstall.planner.text.wording import log_lines


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the worker ends.")
@click.option("--full", is_flag=True, help="Include the output of routine queries.")
@click.option("--bundle", metavar="FILE", help="Write what a bug report needs to FILE, a .tar.gz.")
@click.option("--backup", is_flag=True, help="Show the last backup, even if it is finished.")
@json_option
def log(follow: bool, full: bool, backup: bool, bundle: str | None, as_json: bool) -> None:
    """Show every command of the last run, with its output, status and duration."""
    if bundle and (follow or as_json):
        raise BadInput("--bundle goes with neither --follow nor --json.")
    require_root()
    control = BackupControl() if backup else asyncio.run(control_in_charge(RunControl()))
    if bundle:
        write_bundle(asyncio.run(gather(control)), bundle)
        say(f"Wrote {bundle}. It names devices, datasets and mount points.")
        say("Whatever zinstall does not know to be harmless reads HIDDEN, or is left out.")
        return
    state = control.state
    if not state.events_path.exists():
        raise Refused(f"There is no log in {state.folder}.")

    def show(event: Event) -> None:
        for line in [event_json(event)] if as_json else log_lines(event, full):
            say(line)

    reader, was_running, last = EventReader(state.events_path), state.worker_running, None
    for last in reader.whole_log(was_running):
        show(last)

    async def keep_showing() -> None:
        async for event in reader.follow(lambda: state.worker_running):
            show(event)

    if follow and was_running and not (last and last.kind == "end"):
        asyncio.run(keep_showing())
