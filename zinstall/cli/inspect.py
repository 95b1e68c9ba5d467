import asyncio
import os
import unicodedata
from pathlib import Path

import click

from zinstall.cli.console.output import json_option, say, say_json, say_wrapped
from zinstall.model.errors import BadInput
from zinstall.model.smart import Ashift, SmartReport
from zinstall.model.text import printable, size_text
from zinstall.planner.storage.ashift import detect_ashift
from zinstall.planner.storage.disks import ashift_of
from zinstall.probe.disks import probe_smart
from zinstall.probe.smart import parse_smartctl
from zinstall.system.block import list_disks
from zinstall.system.host import Host
from zinstall.system.textfile import read_text

MAX_SMARTCTL_BYTES = 4 * 1024 * 1024
MAX_SMARTCTL_LINES = 50_000


@click.command()
@click.argument("subject", metavar="DEVICE|FILE")
@json_option
def inspect(subject: str, as_json: bool) -> None:
    """Show the ashift and health of a disk, or of saved smartctl output (- for standard input)."""
    if subject != "-" and Path(subject).is_block_device():
        report, ashift = asyncio.run(_of_device(subject))
    else:
        text = read_text(subject, "disk or smartctl output", MAX_SMARTCTL_BYTES)
        _refuse_excess(subject, text)
        try:
            report = parse_smartctl(text)
        except BadInput as error:
            raise BadInput(f"{subject}: {error}") from None
        ashift = detect_ashift(report)
    if as_json:
        say_json(
            {"ashift": ashift.value, **ashift.model_dump(exclude={"value"}), **report.model_dump()}
        )
        return
    facts = (
        report.model,
        report.serial and f"serial {report.serial}",
        report.size and size_text(report.size),
    )
    if described := ", ".join(str(fact) for fact in facts if fact):
        say(printable(described))
    say(f"ashift: {ashift.value} ({ashift.confidence})")
    for line in (ashift.reason, *ashift.evidence):
        say_wrapped(line, "  ")
    say(f"health: {report.health}")
    for line in (*report.health_notes, *filter(None, [report.error])):
        say_wrapped(line, "  ")


def _refuse_excess(subject: str, text: str) -> None:
    if max(text.count("\n"), text.count("{")) > MAX_SMARTCTL_LINES:
        raise BadInput(
            f"{subject} is over the limit of {MAX_SMARTCTL_LINES:,} lines or JSON objects."
        )
    # It is read in this form, in which one ligature can be 18 letters.
    if len(unicodedata.normalize("NFKC", text)) > MAX_SMARTCTL_BYTES:
        raise BadInput(f"{subject} is over the limit of {size_text(MAX_SMARTCTL_BYTES)}.")


async def _of_device(path: str) -> tuple[SmartReport, Ashift]:
    host, device = Host(), os.path.realpath(path)
    for disk in await list_disks(host):
        if any(part.answers_to(device) for part in disk.tree()):
            smart = await probe_smart(host, disk)
            shown = smart.but(
                model=smart.model or disk.model,
                serial=smart.serial or disk.serial,
                size=smart.size or disk.size,
                logical_sector=smart.logical_sector or disk.logical_sector,
                physical_sector=smart.physical_sector or disk.physical_sector,
            )
            return shown, ashift_of(disk.but(smart=smart))
    raise BadInput(f"{path} is not a disk.")
