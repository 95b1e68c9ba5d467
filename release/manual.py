"""The man page and the shells' completions, from the commands' own help."""

import inspect
from collections.abc import Iterator

import click
from click.shell_completion import get_completion_class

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


def _roff(text: str) -> str:
    return "\\&" + " ".join(text.split()).replace("\\", "\\e").replace("-", "\\-")


def _items(pairs: dict[str, str]) -> list[str]:
    return [f".TP\n.B {_roff(term)}\n{_roff(meaning)}" for term, meaning in pairs.items()]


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
    lines = [
        f'.TH ZINSTALL 8 "" "zinstall {__version__}" "System Administration"\n.nh\n.ad l',
        ".SH NAME\nzinstall \\- move a Debian system onto ZFS\\-on\\-root",
        ".SH SYNOPSIS\n.B zinstall\n[OPTIONS] [COMMAND [ARGUMENTS]]",
        f".SH DESCRIPTION\n{_roff(_INTRODUCTION)}",
        ".SH OPTIONS",
        *_options(cli),
        ".SH COMMANDS",
    ]
    for name, command in _commands(cli):
        usage = " ".join((name, *command.collect_usage_pieces(click.Context(command))))
        lines += [f".SS {_roff(usage)}", _roff(inspect.cleandoc(command.help or ""))]
        lines += _options(command)
    for heading, pairs in _SECTIONS.items():
        lines += [f".SH {heading}", *_items(pairs)]
    return "\n".join([*lines, ".SH SEE ALSO\n.BR zpool (8),\n.BR zfs (8)\n"])


def completion(shell: str) -> str:
    kind = get_completion_class(shell)
    assert kind
    script = kind(cli, {}, "zinstall", "_ZINSTALL_COMPLETE").source()
    # Where zinstall has nothing to offer, the word is a file or a disk.
    return script.replace("complete -o nosort", "complete -o nosort -o default")
