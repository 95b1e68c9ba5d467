import asyncio

import click

from zinstall.cli.console.output import json_option, say, say_json, say_wrapped
from zinstall.cli.console.passphrases import (
    ask_source_passphrase,
    control_with,
    source_passphrase_option,
)
from zinstall.model.text import printable


@click.command()
@source_passphrase_option
@json_option
def systems(source_passphrase_files: tuple[str, ...], as_json: bool) -> None:
    """From a rescue shell: list the installed systems. Writes nothing to their disks."""
    control = control_with(source_passphrase_files)
    found = asyncio.run(control.find_systems())
    if as_json:
        say_json(found.model_dump())
        return
    while found.locked and not source_passphrase_files:
        say(f"Locked: {', '.join(found.locked)}")
        if not ask_source_passphrase(control):
            break
        found = asyncio.run(control.find_systems())
    for system in found.systems:
        subvolume = f', subvolume = "{system.subvolume}"' if system.subvolume else ""
        say(system.description)
        say(printable(f'  under [source]: root = "{system.root}"{subvolume}'))
    if not found.systems:
        say("No installed system was found, other than one that is running.")
    if found.locked:
        say_wrapped(
            f"{', '.join(found.locked)}. Use --source-passphrase-file.", "not looked into: "
        )
    for problem in found.problems:
        say_wrapped(problem, "problem: ")
