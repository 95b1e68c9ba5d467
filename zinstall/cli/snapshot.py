import asyncio

import click

from zinstall.cli.console.output import json_option, say_json, say_wrapped
from zinstall.control.environments import EnvironmentControl


@click.command()
@click.argument("name", required=False)
@click.option("--keep", is_flag=True, help="Keep it for good, even when room is short.")
@json_option
def snapshot(name: str | None, keep: bool, as_json: bool) -> None:
    """Save the system: a snapshot of the root and /boot together."""
    control = EnvironmentControl()
    state = asyncio.run(control.take(name)).but(kept=keep)
    if keep:
        asyncio.run(control.keep(state.path))
    if as_json:
        say_json(state.model_dump())
    else:
        say_wrapped(f"The system is saved. `zinstall rollback {state.name}` returns to it.")
