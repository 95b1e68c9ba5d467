"""The command line: one module per command, loaded only when it is used."""

import atexit
import contextlib
import gc
import importlib
import io
import os
import resource
import sys
from collections.abc import Iterator

import click

from zinstall import __version__
from zinstall.model.errors import UserError, explain_os_error
from zinstall.model.text import printable

COMMANDS = (
    "disks systems inspect probe plan convert status log resume sync switch start-services abort "
    "attach reclaim grow rehearse trial commit health guard snapshot snapshots rollback versions "
    "passphrase backup restore fetch bench recover rescue-image get-zfs copy verify worker arrive"
).split()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        found: click.Command = getattr(importlib.import_module(f"zinstall.cli.{name}"), name)
        return found


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("--config", metavar="FILE", help="Open saved answers in the wizard.")
@click.option("--dry-run", is_flag=True, help="Only look: needs no root, and ends at the review.")
@click.option(
    "--machine",
    metavar="FILE",
    help="Tour a machine recorded by `zinstall probe`, or an example such as md-raid.",
)
@click.version_option(__version__, prog_name="zinstall")
@click.pass_context
def cli(context: click.Context, config: str | None, dry_run: bool, machine: str | None) -> None:
    """Move a Debian system onto ZFS-on-root. Without a command, opens the wizard.

    \b
    Exit status: 0 done, 1 failed or differences found, 2 bad usage or input,
    3 refused with nothing written, 4 waiting for an answer or a reboot.
    """
    if context.invoked_subcommand is None:
        with _saying("Starting the wizard..."):
            from zinstall.cli.wizard import load_wizard

            wizard = load_wizard(dry_run, machine, config)
        wizard()
    elif dry_run or machine:
        # Ignoring them would let `--dry-run convert` erase a disk.
        raise click.UsageError(
            "--dry-run and --machine are for the wizard. `zinstall plan` is the dry run of "
            "`convert`."
        )
    elif config is not None:
        raise click.UsageError(
            "Before a command, --config is for the wizard. A command takes it after its name, as "
            "in `zinstall plan --config FILE`."
        )


@contextlib.contextmanager
def _saying(words: str) -> Iterator[None]:
    """On a slow machine, loading the wizard takes long enough to look like a hang."""
    if not sys.stderr.isatty():
        yield
        return
    click.echo(words, err=True, nl=False)
    try:
        yield
    finally:
        click.echo(f"\r{' ' * len(words)}\r", err=True, nl=False)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold the passphrase
    os.umask(0o022)
    # Searching the libraries' own objects for garbage took a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # they would be shown every passphrase
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="zinstall")
    except UserError as error:
        _leave(str(error), error.exit_status)
    except OSError as error:
        _leave(explain_os_error(error), 1)


def _leave(message: str, status: int) -> None:
    click.echo(f"zinstall: {printable(message, keep_lines=True)}", err=True)
    sys.exit(status)
