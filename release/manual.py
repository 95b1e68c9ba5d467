"""The man page and the shells' completions, from the commands' own help."""

import re
from collections.abc import Iterator

import click
from click.shell_completion import get_completion_class
from docutils.core import publish_string

from zinstall import __version__
from zinstall.cli import cli

_INTRODUCTION = (
    "zinstall copies a Debian system to one or more spare disks, with / and /boot on ZFS, verifies "
    "the copy and makes it bootable. The old disk stays bootable, and an interrupted run can be "
    "resumed. Without a command, it opens the wizard."
)
_SECTIONS = {
    "EXIT STATUS": {
        "0": "Done, or --until reached.",
        "1": "Failed or interrupted, or differences found.",
        "2": "Bad usage or input.",
        "3": "Refused, with nothing written.",
        "4": "Waiting for an answer.",
    },
    "FILES": {
        "/var/lib/zinstall": "The journal and the log of the last run.",
        "/usr/share/doc/zinstall": "The manual.",
    },
}


def _text(words: str) -> str:
    """As one line of reStructuredText, without any markup."""
    return re.sub(r"[^\w\s]|_", r"\\\g<0>", " ".join(words.split()))


def _heading(words: str, rule: str = "=") -> str:
    return f"{_text(words)}\n{rule * len(_text(words))}"


def _items(pairs: dict[str, str]) -> list[str]:
    return [f"{_text(term)}\n  {_text(meaning)}" for term, meaning in pairs.items()]


def _options(command: click.Command) -> list[str]:
    context = click.Context(command)
    options = (found for found in command.params if isinstance(found, click.Option))
    return _items(dict(filter(None, (option.get_help_record(context) for option in options))))


def _commands(group: click.Group, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from _commands(command, f"{name} ")
        elif command and not command.hidden:
            yield prefix + name, command


def man_page() -> str:
    parts = [
        _heading("zinstall", "#"),
        _heading("move a Debian system onto ZFS-on-root", "~"),
        f":Version: {__version__}\n:Manual section: 8\n:Manual group: System Administration",
        *(_heading("SYNOPSIS"), _text("zinstall [OPTIONS] [COMMAND [ARGUMENTS]]")),
        *(_heading("DESCRIPTION"), _text(_INTRODUCTION)),
        *(_heading("OPTIONS"), *_options(cli)),
        _heading("COMMANDS"),
    ]
    for name, command in _commands(cli):
        usage = " ".join((name, *command.collect_usage_pieces(click.Context(command))))
        parts += [_heading(usage, "-"), _text(command.help or ""), *_options(command)]
    for heading, pairs in _SECTIONS.items():
        parts += [_heading(heading), *_items(pairs)]
    parts += [_heading("SEE ALSO"), _text("zpool(8), zfs(8)")]
    page: bytes = publish_string(
        "\n\n".join(parts), writer="manpage", settings_overrides={"halt_level": 2}
    )
    return page.decode()


def completion(shell: str) -> str:
    kind = get_completion_class(shell)
    assert kind
    script = kind(cli, {}, "zinstall", "_ZINSTALL_COMPLETE").source()
    # Where zinstall has nothing to offer, the word is a file or a disk.
    return script.replace("complete -o nosort", "complete -o nosort -o default")
