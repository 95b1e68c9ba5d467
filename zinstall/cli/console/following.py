"""Waiting for the worker without the wizard, and saying how it ended."""

import asyncio
import signal
import sys
from typing import NoReturn

import click

from zinstall.cli.console.output import ProgressLine, say, say_findings, say_json, say_wrapped
from zinstall.control.runs import RunControl
from zinstall.engine.events import event_json
from zinstall.model.errors import BadInput, Failure
from zinstall.model.event import EXIT_STATUS, Event
from zinstall.model.journal import (
    BOOTED,
    PASSPHRASE,
    REBOOT,
    SOURCE_PASSPHRASE,
    Question,
    RunStatus,
)
from zinstall.model.text import duration_text, printable
from zinstall.planner.text.wording import finished_text, intact_text, next_steps, services_text

MOST_DETAILS = 40


async def follow_to_the_end(control: RunControl, as_json: bool) -> NoReturn:
    _stop_worker_on_signals(control)
    line, names = ProgressLine(), [node.name for node in (await control.existing()).journal.nodes]
    async for event in control.follow():
        if as_json:
            if event.kind != "end":
                click.echo(event_json(event))
        elif event.progress:
            line.show(event.progress)
        elif text := _headline(event, names):
            line.clear()
            say_wrapped(text[1], text[0])
        if event.kind in ("scheduled", "rebooting"):
            sys.exit(0)  # the worker goes on alone
    line.clear()
    status = await control.existing()
    lacking = status.journal.job.lacking if event.outcome == "done" else ()
    if as_json:
        say_json(
            {
                **event.model_dump(exclude_defaults=True),
                "services_stopped": status.services_stopped,
                **({"lacking": lacking} if lacking else {}),
            },
            None,
        )
    else:
        _explain(event, status)
    wrong_passphrase = event.question is not None and event.question.key in (
        PASSPHRASE,
        SOURCE_PASSPHRASE,
    )
    if lacking:
        sys.exit(Failure.exit_status)
    sys.exit(BadInput.exit_status if wrong_passphrase else EXIT_STATUS[event.outcome or "failed"])


def _stop_worker_on_signals(control: RunControl) -> None:
    loop = asyncio.get_running_loop()
    stopping: list[asyncio.Task[None]] = []

    async def stop(delay: float) -> None:
        await asyncio.sleep(delay)
        click.echo("\nStopping safely.", err=True)
        await control.stop()

    # At logout SIGHUP follows SIGTERM and ends this process first, so the run goes on.
    for number, delay in ((signal.SIGINT, 0), (signal.SIGTERM, 1)):
        loop.add_signal_handler(
            number, lambda delay: stopping.append(loop.create_task(stop(delay))), delay
        )


def _headline(event: Event, names: list[str]) -> tuple[str, str] | None:
    if event.kind == "node" and event.state == "running":
        return f"[{names.index(event.node) + 1}/{len(names)}] ", f"{event.node}: {event.text}"
    if event.kind == "node" and event.state == "done":
        return "  ", f"done in {duration_text(event.seconds or 0)}"
    if event.kind in ("scheduled", "rebooting"):
        return "", event.text
    if event.kind in ("note", "warning"):
        return "  warning: " if event.kind == "warning" else "  ", event.text
    return None


def _explain(end: Event, status: RunStatus) -> None:
    say()
    if end.outcome == "done":
        say_finished(status)
    elif end.outcome == "waiting" and end.question:
        say_question(end.question)
    elif end.outcome == "paused":
        say("Paused. `zinstall resume` goes on.")
    else:
        click.echo(f"zinstall: {printable(end.text, keep_lines=True)}", err=True)
        if end.question and end.question.key == SOURCE_PASSPHRASE:
            say("Give it with --source-passphrase-file.")
        elif status.resumable and status.journal.touched_disks:
            say_wrapped(
                f"{intact_text(status.journal.job)} `zinstall resume` goes on from here, "
                "`zinstall log` has the details, and `zinstall abort` ends the run."
            )
    if services := services_text(status):
        say_wrapped(services)


def say_finished(status: RunStatus) -> None:
    say(finished_text(status.journal))
    private = status.journal.private
    say_findings(
        finding for finding in (private.findings if private else ()) if finding.level != "note"
    )
    for step in next_steps(status):
        say_wrapped(step, "- ")


def say_question(question: Question) -> None:
    say_wrapped(question.text)
    for detail in question.details[:MOST_DETAILS]:
        say(f"  {printable(detail)}")
    if len(question.details) > MOST_DETAILS:
        say("  ... `zinstall status --json` lists more.")
    if question.key not in (BOOTED, REBOOT):
        for choice in question.choices:
            paths = " [--exclude PATH]..." if choice.key == "exclude" else ""
            say(f"{choice.text}:\n  zinstall resume --answer {choice.key}{paths}")
