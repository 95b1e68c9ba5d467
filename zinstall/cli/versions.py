import asyncio

import click

from zinstall.cli.console.output import json_option, say, say_json, say_wrapped
from zinstall.control.environments import EnvironmentControl
from zinstall.model.errors import BadInput
from zinstall.planner.environments.wording import version_table


@click.command()
@click.argument("path")
@click.option("--restore", metavar="SNAPSHOT", help="Copy that version back, overwriting nothing.")
@click.option("--to", metavar="PATH", help="With --restore: a new path for the copy.")
@json_option
def versions(path: str, restore: str | None, to: str | None, as_json: bool) -> None:
    """List the distinct versions that snapshots have of a file or folder, even a deleted one."""
    control = EnvironmentControl()
    if restore is not None:
        copy = asyncio.run(control.restore(path, restore, to))
        if as_json:
            say_json({"restored": copy})
        else:
            say(f"That version is now at {copy}.")
        return
    if to is not None:
        raise BadInput("--to goes with --restore.")
    found = asyncio.run(control.versions(path))
    if as_json:
        say_json([version.model_dump() for version in found])
    elif found:
        say("\n".join(version_table(found)))
        say_wrapped("Add `--restore SNAPSHOT` to copy one back.")
    else:
        say(f"No snapshot holds {path}.")
