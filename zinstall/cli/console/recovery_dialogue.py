"""Running a recovery's actions without the wizard: asking, following, and saying how it ended."""

import asyncio
import getpass
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

import click
from pydantic import SecretStr

from zinstall.cli.console.confirmation import can_ask
from zinstall.cli.console.output import say, say_findings, say_json, say_wrapped
from zinstall.cli.console.passphrases import TRIES, read_passphrase
from zinstall.control.recovery import RecoveryControl
from zinstall.engine.events import event_json
from zinstall.model.errors import BadInput, SourceLocked
from zinstall.model.event import EXIT_STATUS, Event, Listener
from zinstall.model.journal import PASSPHRASE, Question
from zinstall.model.recovery import DAMAGE, LOG, REWIND, ROOT, MountOptions
from zinstall.model.text import printable
from zinstall.planner.recovery.wording import opened_text, release_advice

Ending = TypeVar("Ending", Event, Event | None)

passphrase_files_option = click.option(
    "--passphrase-file",
    "passphrase_files",
    multiple=True,
    metavar="FILE",
    help="A passphrase for ZFS or LUKS, in the first line of FILE. Once for each.",
)


def recovery_control_with(passphrase_files: tuple[str, ...]) -> RecoveryControl:
    recovery_control = RecoveryControl()
    for path in passphrase_files:
        recovery_control.add_passphrase(read_passphrase(path))
    return recovery_control


def perform(
    recovery_control: RecoveryControl,
    as_json: bool,
    action: Callable[[Listener], Awaitable[Ending]],
) -> Ending:
    def show(event: Event) -> None:
        if as_json and event.kind != "end":
            click.echo(event_json(event))
        elif event.kind == "note" or (event.kind, event.state) == ("node", "running"):
            say_wrapped(event.text, "  " if event.kind == "note" else f"{event.node}: ")

    async def run() -> Ending:
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: recovery_control.interrupt() or task.cancel()
            )
        return await action(show)

    try:
        return asyncio.run(run())
    except asyncio.CancelledError:
        raise click.Abort from None


def _ask_passphrase(recovery_control: RecoveryControl, reason: str) -> bool:
    say_wrapped(reason)
    if typed := getpass.getpass("Passphrase (or just Enter to go without): "):
        recovery_control.add_passphrase(SecretStr(typed))
    return bool(typed)


def unlocking(
    recovery_control: RecoveryControl,
    as_json: bool,
    action: Callable[[Listener], Awaitable[Ending]],
) -> Ending:
    """Does the action again for as long as it lacks a passphrase, and one is typed."""
    while True:
        try:
            end = perform(recovery_control, as_json, action)
        except SourceLocked as locked:
            if not (can_ask(as_json) and _ask_passphrase(recovery_control, str(locked))):
                raise SourceLocked(f"{locked} Use --passphrase-file.") from None
            continue
        is_locked = end and end.question and end.question.key == PASSPHRASE
        if not (
            end and is_locked and can_ask(as_json) and _ask_passphrase(recovery_control, end.text)
        ):
            return end


def mount_asking(recovery_control: RecoveryControl, options: MountOptions, as_json: bool) -> Event:
    """A first `mount` that does not get through leaves nothing open."""
    was_open = recovery_control.journal() is not None

    def attempt() -> Event:
        return unlocking(
            recovery_control, as_json, lambda listener: recovery_control.mount(options, listener)
        )

    try:
        end = attempt()
        while end.question and (changes := _answer(end.question, as_json)):
            options = options.but(**changes)
            end = attempt()
        for _ in range(TRIES):
            journal = recovery_control.journal()
            locked = journal.locked if journal and end.outcome == "done" else ()
            reason = f"Still locked: {', '.join(locked)}."
            if not (locked and can_ask(as_json) and _ask_passphrase(recovery_control, reason)):
                break
            end = attempt()
        return end
    finally:
        if not was_open and (journal := recovery_control.journal()) and not journal.is_mounted:
            asyncio.run(recovery_control.release(lambda _: None))


def _answer(question: Question, as_json: bool) -> dict[str, object]:
    if question.key not in (ROOT, REWIND, LOG, DAMAGE) or not can_ask(as_json):
        return {}
    say_wrapped("\n".join((question.text, *question.details)))
    if question.key != ROOT:
        choice = question.choices[0]
        return {choice.key.replace("-", "_"): True} if click.confirm(f"{choice.text}?") else {}
    for number, choice in enumerate(question.choices, 1):
        say(f"  {number}  {choice.text}")
    chosen = click.prompt("Number", default=1, type=click.IntRange(1, len(question.choices)))
    return {"root": question.choices[chosen - 1].key}


def finish(
    recovery_control: RecoveryControl,
    end: Event | None,
    as_json: bool,
    done: str = "",
    with_mounts: bool = False,
) -> NoReturn:
    end, journal = end or Event(kind="end", outcome="done"), recovery_control.journal()
    if as_json:
        state = journal.model_dump(include={"mounted", "findings", "locked"}) if journal else {}
        say_json({**end.model_dump(exclude_defaults=True), **state}, None)
    elif end.outcome == "done":
        for found in journal.mounted if journal and with_mounts else ():
            say(f"  {found.place}  {found.source}")
        say_findings(journal.findings if journal else ())
        say_wrapped(opened_text(journal) if journal and not done else done)
    else:
        click.echo(f"zinstall: {printable(end.text, keep_lines=True)}", err=True)
        _say_ways_on(end.question)
    if journal and journal.is_mounted and not as_json:
        say_wrapped(release_advice(journal))
    is_locked = end.question is not None and end.question.key == PASSPHRASE
    sys.exit(BadInput.exit_status if is_locked else EXIT_STATUS[end.outcome or "failed"])


def _say_ways_on(question: Question | None) -> None:
    if question is None:
        return
    for detail in question.details:
        say_wrapped(detail)
    for choice in question.choices:
        option = f"--root {choice.key}" if question.key == ROOT else f"--{choice.key}"
        say(f"{choice.text}: add {option}")
