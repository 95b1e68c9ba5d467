import asyncio
import os
from functools import partial
from pathlib import Path

import click

from steps.stick.writing import require_place
from zinstall.cli.console import erase_consent
from zinstall.cli.console.output import say, say_findings
from zinstall.cli.console.working import with_progress
from zinstall.control.runs import RunControl, require_root
from zinstall.control.stick import StickControl, load_keys
from zinstall.model.disk import Disk
from zinstall.model.errors import BadInput, Refused
from zinstall.model.finding import blockers
from zinstall.model.text import printable
from zinstall.planner.storage.erasing import consents_of


@click.command("rescue-image")
@click.argument("place", metavar="FILE|DISK")
@click.option(
    "--authorized-key",
    "key_files",
    multiple=True,
    metavar="FILE",
    help="Start SSH at boot, and let the public keys in this file log in as root.",
)
@erase_consent.erasing_options
def rescue_image(
    place: str,
    key_files: tuple[str, ...],
    erase: str | None,
    erase_other_systems: bool,
    erase_uncopied: bool,
    allow_failing: bool,
    install_missing: bool,
    source_passphrase_files: tuple[str, ...],
    dry_run: bool,
) -> None:
    """Build a bootable rescue system with ZFS and zinstall, as an image or on a stick."""
    keys, is_disk = load_keys(key_files), Path(place).is_block_device()
    if not is_disk:
        require_place(Path(place))
    if erase and not is_disk:
        raise BadInput(f"--erase is for a disk, and {place} is a file.")
    erase_consent.require_same_disk(erase, place, "for the stick")
    require_root()
    control = StickControl(runs := RunControl())
    control.require_debian()
    if (missing := " and ".join(control.missing_packages())) and not install_missing:
        raise Refused(f"This needs {missing}. Add --install-missing, or install that yourself.")
    work = partial(control.save, place, keys)
    if is_disk:
        erase_consent.look_at_old_system(runs, os.path.realpath(place), source_passphrase_files)
        disk = _whole_disk(runs, place)
        consents = consents_of(allow_failing, erase_uncopied, erase_other_systems)
        findings = asyncio.run(control.findings(disk, consents))
        if stops := blockers(findings):
            raise Refused("\n".join(map(str, stops)))
        say_findings(findings)
        if not (erase or dry_run):
            erase_consent.require_terminal(place, as_json=False)
            erase_consent.confirm(disk)
        work = partial(control.write, disk, keys, consents)
    if dry_run:
        say(printable(f"The rescue image would be built, and written to {place}."))
        return
    with_progress(work, "Run the same command to begin again.")
    use = "Start a machine from it" if is_disk else "Write it to a stick or a CD as it is"
    say(printable(f"The rescue system is in {place}. {use}."))


def _whole_disk(runs: RunControl, place: str) -> Disk:
    name = os.path.realpath(place)
    for disk in asyncio.run(runs.probe()).disks:
        if disk.answers_to(name):
            return disk
        if any(inner.answers_to(name) for inner in disk.tree()):
            raise BadInput(f"{place} is only part of {disk.path}. Name the whole stick.")
    raise BadInput(f"{place} is not among the disks that `zinstall disks` lists.")
