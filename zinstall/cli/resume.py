import asyncio
import sys

import click

from steps.convert.nodes import NODES
from zinstall.cli.console.destinations import connect
from zinstall.cli.console.following import follow_to_the_end, say_finished
from zinstall.cli.console.machine_option import chosen_machine
from zinstall.cli.console.output import json_option, say_json
from zinstall.cli.console.passphrases import (
    ask_for_shrink,
    control_with,
    obtain_passphrase,
    passphrase_option,
    source_passphrase_option,
)
from zinstall.control.backups import BackupControl, control_in_charge
from zinstall.control.runs import RunControl
from zinstall.engine.launch import BUSY
from zinstall.model.answers import Source
from zinstall.model.errors import BadInput, Refused
from zinstall.model.event import Request
from zinstall.model.job import Job, far_side_of, room_of
from zinstall.model.journal import RunStatus
from zinstall.model.names import check_path

_STEPS = list(dict.fromkeys(node.name for node in NODES))
until_option = click.option(
    "--until",
    type=click.Choice(_STEPS),
    metavar="NODE",
    help=f"Pause after this step: {', '.join(_STEPS)}.",
)


@click.command()
@click.option("--answer", metavar="CHOICE", help="Answer the question that the run waits on.")
@click.option(
    "--exclude", multiple=True, metavar="PATH", help="With --answer exclude: what to leave out."
)
@until_option
@passphrase_option
@source_passphrase_option
@json_option
def resume(
    answer: str | None,
    exclude: tuple[str, ...],
    until: str | None,
    passphrase_file: str | None,
    source_passphrase_files: tuple[str, ...],
    as_json: bool,
) -> None:
    """Go on with an unfinished run."""
    control = asyncio.run(control_in_charge(control_with(source_passphrase_files, passphrase_file)))
    status = asyncio.run(control.existing())
    if status.state in ("finished", "prepared"):
        if as_json:
            say_json(
                {"kind": "end", "outcome": "done", "services_stopped": status.services_stopped},
                None,
            )
        else:
            say_finished(status)
        return
    answer = answer or ("exclude" if exclude else None)
    request = Request(until=until, answer=answer, exclude=_checked_answer(status, answer, exclude))
    restart(control, status, request, passphrase_file, as_json)


def _checked_answer(
    status: RunStatus, answer: str | None, exclude: tuple[str, ...]
) -> tuple[str, ...]:
    question = status.journal.current.question if status.journal.current else None
    choices = [choice.key for choice in question.choices] if question else []
    if answer and not question:
        raise BadInput(
            "The run is not waiting for an answer. Resume without --answer and --exclude."
        )
    if answer and answer not in choices:
        raise BadInput(f"--answer must be one of: {', '.join(choices)}.")
    if exclude and answer != "exclude":
        raise BadInput("--exclude goes with --answer exclude.")
    if answer == "exclude" and question and not (exclude or question.paths):
        raise BadInput("Name each path with --exclude.")
    try:
        return tuple(map(check_path, exclude))
    except ValueError as error:
        raise BadInput(f"--exclude: {error}.") from None


def must_obtain(control: RunControl, job: Job, has_pool: bool, path: str | None) -> bool:
    """A kept passphrase will do for a backup to a pool that exists, unless a file is named."""
    may_be_kept = job.workflow == "backup" and has_pool and not path
    return job.needs_passphrase and not (
        may_be_kept and asyncio.run(BackupControl(control.host).has_kept_passphrase())
    )


def restart(
    control: RunControl,
    status: RunStatus,
    request: Request,
    passphrase_file: str | None,
    as_json: bool,
) -> None:
    if status.running:
        raise Refused(BUSY)
    origin = status.journal.origin
    if (
        origin.rescue
        and origin.rescue.encrypted
        and sys.stdin.isatty()
        and not status.journal.aborted
    ):
        # Only to ask for its passphrase, which the worker cannot.
        root, subvolume = origin.source
        chosen_machine(control, Source(root=root, subvolume=subvolume))
    room = room_of(status.journal.job)
    if room and room.shrink and not status.journal.has_done("shrink"):
        ask_for_shrink(control, room.shrink)
    job = status.journal.job
    is_sending = not status.journal.aborted and not status.journal.has_done("datasets")
    if (far := far_side_of(job)) and is_sending:
        connect(control.host, far)
    has_pool = status.journal.has_root_pool
    if not status.journal.aborted and must_obtain(control, job, has_pool, passphrase_file):
        request = request.but(
            passphrase=obtain_passphrase(passphrase_file, status.journal.passphrase_is_new)
        )

    async def run() -> None:
        await control.resume(request)
        await follow_to_the_end(control, as_json)

    asyncio.run(run())
