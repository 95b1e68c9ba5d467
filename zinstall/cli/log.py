import asyncio

import click

from zinstall.cli.control import Control, require_root
from zinstall.cli.output import json_option, say
from zinstall.engine.events import EventReader, event_json
from zinstall.model.errors import Refused
from zinstall.model.event import Event
from zinstall.planner.wording import log_lines


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the worker ends.")
@click.option("--full", is_flag=True, help="Include the output of routine queries.")
@json_option
def log(follow: bool, full: bool, as_json: bool) -> None:
    """Show every command of the last run, with its output, status and duration."""
    require_root()
    state = Control().state
    if not state.events_path.exists():
        raise Refused(f"There is no log in {state.folder}.")

    def show(event: Event) -> None:
        for line in [event_json(event)] if as_json else log_lines(event, full):
            say(line)

    reader, was_running, last = EventReader(state.events_path), state.worker_running, None
    for last in reader.new_events():
        show(last)

    async def keep_showing() -> None:
        async for event in reader.follow(lambda: state.worker_running):
            show(event)

    if follow and was_running and not (last and last.kind == "end"):
        asyncio.run(keep_showing())
