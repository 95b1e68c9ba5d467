import click

from zinstall.cli.console.machine_option import (
    chosen_machine,
    machine_option,
    named_source,
    source_options,
)
from zinstall.cli.console.output import json_option, say, say_json, say_wrapped
from zinstall.cli.console.passphrases import control_with
from zinstall.model.errors import Failure
from zinstall.model.text import printable, size_text
from zinstall.planner.storage.disks import ashift_of, contents, obstacles
from zinstall.planner.text.no_disk import no_disk_options
from zinstall.planner.text.wording import health_text


@click.command()
@source_options
@machine_option
@json_option
def disks(
    root: str,
    subvolume: str,
    source_passphrase_files: tuple[str, ...],
    machine_file: str | None,
    as_json: bool,
) -> None:
    """List each disk, and why it can or cannot be a target."""
    control = control_with(source_passphrase_files)
    machine = chosen_machine(control, named_source(root, subvolume), machine_file)
    for probe in ("disks", "mounts", "swaps", "zfs"):
        if probe in machine.unknown:
            raise Failure(f"Which disks are free is unknown: {machine.unknown[probe]}")
    rows = [(disk, obstacles(machine, disk)) for disk in machine.disks]
    if as_json:
        facts = {
            "path",
            "model",
            "serial",
            "wwn",
            "size",
            "bus",
            "logical_sector",
            "physical_sector",
        }
        say_json(
            [
                {
                    **disk.model_dump(include=facts),
                    "stable_path": disk.stable_path,
                    "health": health_text(disk),
                    "ashift": ashift_of(disk).value,
                    "contents": contents(disk),
                    "eligible": not reasons,
                    "reasons": reasons,
                }
                for disk, reasons in rows
            ]
        )
        return
    for disk, reasons in rows:
        say(
            printable(
                f"{disk.path}  {size_text(disk.size)}  {disk.bus or 'unknown bus'}  "
                f"{disk.model or 'no model'}  serial {disk.serial or 'none'}  health "
                f"{health_text(disk)}"
            )
        )
        say_wrapped(contents(disk), "  holds: ")
        if reasons:
            say_wrapped(f"it {' and '.join(reasons)}", "  cannot be a target: ")
        else:
            say(f"  can be a target: {disk.stable_path}")
    if all(reasons for _, reasons in rows):
        say("No disk is free to be erased. These ways are open:")
        for option in no_disk_options(machine):
            say_wrapped(option, "- ")
