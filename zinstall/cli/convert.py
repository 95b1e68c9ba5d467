import asyncio
import os
import uuid

import click

from zinstall.cli.console.following import follow_to_the_end
from zinstall.cli.console.machine_option import chosen_machine
from zinstall.cli.console.output import json_option, say_findings, say_json, say_wrapped
from zinstall.cli.console.passphrases import (
    ask_for_shrink,
    control_with,
    obtain_passphrase,
    passphrase_option,
    source_passphrase_option,
)
from zinstall.cli.console.plans import say_pictures
from zinstall.cli.console.working import with_progress
from zinstall.cli.resume import until_option
from zinstall.control.documents import load_answers
from zinstall.control.rescue_system import RescueSystemControl
from zinstall.control.runs import require_root
from zinstall.model.answers import Answers, Prerequisites, Target
from zinstall.model.errors import BadInput
from zinstall.model.event import Request
from zinstall.model.job import room_of
from zinstall.planner.defaults import settled
from zinstall.planner.plan import make_plan
from zinstall.planner.storage.erasing import answered, guarded
from zinstall.planner.text.wording import mount_text


@click.command()
@click.option("--config", required=True, metavar="FILE", help="The answers file.")
@click.option(
    "--erase",
    multiple=True,
    metavar="DISK",
    help="Confirms a disk or a partition that is erased; once for each.",
)
@click.option(
    "--change",
    multiple=True,
    metavar="DISK",
    help="Confirms a disk that is changed but not erased.",
)
@click.option("--install-missing", is_flag=True, help="Allow installing the missing packages.")
@click.option("--prepare", is_flag=True, help="Stop nothing, and leave the rest to `switch`.")
@until_option
@passphrase_option
@source_passphrase_option
@json_option
def convert(
    config: str,
    erase: tuple[str, ...],
    change: tuple[str, ...],
    install_missing: bool,
    prepare: bool,
    until: str | None,
    passphrase_file: str | None,
    source_passphrase_files: tuple[str, ...],
    as_json: bool,
) -> None:
    """Convert a system unattended, onto disks that are erased or onto part of one."""
    answers = load_answers(config)
    if install_missing:
        answers = answers.but(prerequisites=Prerequisites(install=True))
    if prepare:
        answers = _for_a_switch(answers, config)
    _check_confirmation(answers.target, erase, change)
    if passphrase_file and answers.pool.encryption == "none":
        raise BadInput(f'--passphrase-file is given, but {config} sets pool.encryption to "none".')
    require_root()
    control, run_id = control_with(source_passphrase_files, passphrase_file), str(uuid.uuid4())
    asyncio.run(control.refuse_second_run())
    if answers.source.root != "/" and answers.prerequisites.install:
        _provide_zfs()
    machine = chosen_machine(control, answers.source)
    if passphrase_file and settled(machine, answers).pool.encryption == "none":
        raise BadInput(
            f"--passphrase-file is given, but {config} does not set pool.encryption, and the "
            "source is not encrypted."
        )
    plan = make_plan(machine, answers, run_id)
    plan = guarded(plan, asyncio.run(control.known()), answered(answers.target))
    layout = (job := plan.require_job()).layout
    if (room := room_of(job)) and room.shrink and not room.shrink.boot_area:
        ask_for_shrink(control, room.shrink)
    passphrase = obtain_passphrase(passphrase_file, is_new=True) if layout.encrypted else None
    if as_json:
        say_json({"kind": "plan", **plan.model_dump(include={"findings", "selection"})}, None)
    else:
        say_findings(plan.findings)
        say_pictures(plan)
        for mount in plan.selection.mounts:
            if not mount.virtual:
                say_wrapped(mount_text(mount))

    async def run() -> None:
        await control.begin(plan, run_id, Request(until=until, passphrase=passphrase))
        await follow_to_the_end(control, as_json)

    asyncio.run(run())


def _provide_zfs() -> None:
    """Before the plan, which depends on its version."""
    rescue_system = RescueSystemControl()
    if asyncio.run(rescue_system.lacks_zfs()):
        with_progress(rescue_system.get_zfs, "No disk was touched.")


def _for_a_switch(answers: Answers, config: str) -> Answers:
    if answers.source.root != "/":
        raise BadInput("--prepare is for a running system. From a rescue shell, leave it out.")
    if answers.run.quiesce == "rescue":
        raise BadInput(f'--prepare is given, but {config} sets run.quiesce to "rescue".')
    return answers.but(run=answers.run.but(quiesce="switch"))


def _check_confirmation(target: Target, erase: tuple[str, ...], change: tuple[str, ...]) -> None:
    if target.shares_disk:
        _require_named("--change", change, "target.disks", target.disks)
        _require_named("--erase", erase, "target.partitions", target.partitions)
    elif change:
        raise BadInput(
            "--change is given, but without target.space or target.partitions the whole disk is "
            "erased. Set one of those, or confirm with --erase."
        )
    else:
        _require_named("--erase", erase, "target.disks", target.disks)


def _require_named(flag: str, given: tuple[str, ...], key: str, wanted: tuple[str, ...]) -> None:
    if sorted(map(os.path.realpath, given)) != sorted(map(os.path.realpath, wanted)):
        cause = f"{flag} names {', '.join(given)}" if given else f"{flag} is missing"
        raise BadInput(
            f"{cause}, but {key} is {', '.join(wanted) or 'empty'}. "
            f"Confirm each target with {flag}, once."
        )
