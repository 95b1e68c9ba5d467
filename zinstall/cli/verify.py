import sys
from dataclasses import asdict

import click

from zinstall.cli.console.folder_arguments import folder_volume, workers_option
from zinstall.cli.console.output import ProgressLine, json_option, say, say_json
from zinstall.model.text import counted, printable
from zinstall.system.threads import Stop
from zinstall.transfer import verify as verification


@click.command()
@click.argument("source")
@click.argument("target")
@click.option(
    "--content/--metadata",
    default=True,
    help="Compare every byte too, which is the default, or the metadata alone.",
)
@workers_option
@json_option
def verify(source: str, target: str, content: bool, workers: int | None, as_json: bool) -> None:
    """List every difference between the folders SOURCE and TARGET."""
    volume, line = folder_volume(source, target, target_must_exist=True), ProgressLine()
    verdict = verification.verify(
        [volume], content, None, line.show, line.warn, Stop(), workers=workers
    )
    line.clear()
    if as_json:
        differences = [asdict(difference) for difference in verdict.differences]
        report = {
            "entries": verdict.entries,
            "difference_count": verdict.difference_count,
            "differences": differences,
        }
        say_json({**report, "content": content, "skipped_mounts": volume.untouched}, None)
    else:
        for path in volume.untouched:
            say(printable(f"skipped {path}: another filesystem is mounted there"))
        for difference in verdict.differences:
            say(printable(str(difference)))
        unlisted = verdict.difference_count - len(verdict.differences)
        found = (
            counted(verdict.difference_count, "path differs", "paths differ")
            if verdict.differences
            else "no differences"
        )
        compared = "metadata and content" if content else "metadata"
        say(
            f"Compared the {compared} of {counted(verdict.entries, 'entry', 'entries')}: {found}"
            + (f", {unlisted:,} of them not listed." if unlisted else ".")
        )
    sys.exit(1 if verdict.differences else 0)
