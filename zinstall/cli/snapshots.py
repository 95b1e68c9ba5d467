"""`zinstall snapshots` and its commands."""

import asyncio

import click

from zinstall.cli.console.confirmation import confirm
from zinstall.cli.console.output import json_option, say, say_json, say_wrapped
from zinstall.control.environments import EnvironmentControl
from zinstall.planner.environments import wording


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def snapshots(context: click.Context, as_json: bool) -> None:
    """List the saved states of this system, oldest first, or manage them."""
    if context.invoked_subcommand:
        if as_json:
            raise click.UsageError("Before a command, --json is for the list. Put it at the end.")
        return
    control = EnvironmentControl()
    states = asyncio.run(control.states())
    if as_json:
        say_json([state.model_dump() for state in states])
        return
    say("\n".join(wording.state_table(states)))
    if not control.is_enabled:
        say_wrapped("None is taken before apt runs. `zinstall snapshots enable` turns that on.")


@snapshots.command()
@click.argument("name")
@click.option("--undo", is_flag=True, help="Let it be pruned or destroyed again.")
def keep(name: str, undo: bool) -> None:
    """Keep NAME for good, so that nothing prunes it."""
    asyncio.run(EnvironmentControl().keep(name, for_good=not undo))
    say(f"{name} is no longer kept for good." if undo else f"{name} is kept for good.")


@snapshots.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Go ahead without asking.")
def destroy(name: str, yes: bool) -> None:
    """Destroy the snapshot or boot environment NAME."""
    control = EnvironmentControl()
    along = asyncio.run(control.destroy(name, only_check=True))
    say_wrapped(wording.destroying_text(name, along))
    confirm("destroy", yes, as_json=False)
    asyncio.run(control.destroy(name))
    say(f"{name} is destroyed.")


@snapshots.command()
@click.argument("name")
@json_option
def diff(name: str, as_json: bool) -> None:
    """Show the packages and files that have changed since NAME."""
    comparison = asyncio.run(EnvironmentControl().compare(name))
    if as_json:
        say_json(comparison.model_dump())
    else:
        say("\n".join(wording.comparison_lines(comparison)))


@snapshots.command()
def enable() -> None:
    """Turn on boot environments: snapshots before apt, their menu in GRUB, and the fallback."""
    asyncio.run(EnvironmentControl().enable(say_wrapped))
    say_wrapped(wording.ENABLED_TEXT)


@snapshots.command()
def disable() -> None:
    """Take no more snapshots before apt. The saved states and their menu stay."""
    asyncio.run(EnvironmentControl().disable())
    say_wrapped(wording.DISABLED_TEXT)
