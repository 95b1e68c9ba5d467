import click

from zinstall.cli.console.machine_option import chosen_machine, named_source, source_options
from zinstall.cli.console.output import json_option, say_json
from zinstall.cli.console.passphrases import control_with
from zinstall.control.bug_report.harmless import harmless_machine


@click.command()
@source_options
@json_option
def probe(
    root: str, subvolume: str, source_passphrase_files: tuple[str, ...], as_json: bool
) -> None:
    """Describe this machine as JSON, for --machine and bug reports."""
    control = control_with(source_passphrase_files)
    say_json(harmless_machine(chosen_machine(control, named_source(root, subvolume))))
