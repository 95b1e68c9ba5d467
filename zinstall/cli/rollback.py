import asyncio

import click

from zinstall.cli.console.confirmation import confirm
from zinstall.cli.console.output import json_option, say_json, say_wrapped
from zinstall.control.environments import EnvironmentControl
from zinstall.planner.environments.wording import rollback_lines, rolled_back_text


@click.command()
@click.argument("name")
@click.option("--once", is_flag=True, help="Start it in the next boot only.")
@click.option("--dry-run", is_flag=True, help="Only show what would go back.")
@click.option("--yes", is_flag=True, help="Go ahead without asking.")
@json_option
def rollback(name: str, once: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Make the saved state NAME the one that boots. The present one is kept."""
    control = EnvironmentControl()
    weighed = asyncio.run(control.weigh(name, once))
    for line in () if as_json else rollback_lines(weighed):
        say_wrapped(line)
    if not dry_run:
        if not weighed.state.running:
            confirm("roll back", yes, as_json)
        asyncio.run(control.roll_back(weighed, (lambda _: None) if as_json else say_wrapped))
    if as_json:
        say_json({**weighed.model_dump(), "done": not dry_run})
    elif not dry_run:
        say_wrapped(rolled_back_text(weighed))
