import asyncio

import click

from zinstall.cli.console.output import say, say_wrapped
from zinstall.cli.console.passphrases import obtain_passphrase, passphrase_option
from zinstall.control.passphrase import change_passphrase, encrypted_layout
from zinstall.control.runs import RunControl
from zinstall.planner.health.wording import destination_text


@click.command()
@passphrase_option
@click.option("--new-passphrase-file", metavar="FILE", help="Read the new one from FILE likewise.")
def passphrase(passphrase_file: str | None, new_passphrase_file: str | None) -> None:
    """On a converted system: change the passphrase of the pool, its disks and its backups."""
    control = RunControl()
    layout = asyncio.run(encrypted_layout(control))
    old = obtain_passphrase(passphrase_file, is_new=False)
    new = obtain_passphrase(new_passphrase_file, is_new=True, option="--new-passphrase-file")
    waiting = asyncio.run(change_passphrase(control, layout, old, new))
    say("The passphrase is changed. The next boot asks for the new one.")
    if waiting:
        say_wrapped("These get it with their next backup. Until then, a restore asks for the old:")
    for replica in waiting:
        say_wrapped(destination_text(replica.summary), "- ")
    if any(replica.job.disks for replica in waiting):
        say_wrapped(
            "Until each disk has had its backup, both passphrases are kept in the encrypted pool, "
            "where only root can read them and no backup takes them along."
        )
