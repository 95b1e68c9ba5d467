import asyncio
import contextlib
import sys
import uuid

import click

from steps.workflows import stages_of
from zinstall.cli.console.machine_option import chosen_machine, machine_option
from zinstall.cli.console.output import (
    ProgressLine,
    json_option,
    say,
    say_findings,
    say_json,
    say_wrapped,
)
from zinstall.cli.console.passphrases import control_with, source_passphrase_option
from zinstall.cli.console.plans import plan_document, say_pictures, say_stages
from zinstall.control.documents import load_answers
from zinstall.model.errors import BadInput, Refused, Unreadable
from zinstall.model.finding import blockers
from zinstall.model.plan import Plan
from zinstall.model.system_record import Known
from zinstall.model.text import printable
from zinstall.planner.boot.changes import change_lines
from zinstall.planner.checks.target import with_survey
from zinstall.planner.plan import make_plan
from zinstall.planner.storage.erasing import answered, guarded
from zinstall.planner.text.wording import layout_lines, mount_text, survey_text
from zinstall.planner.upkeep import upkeep_text


@click.command()
@click.option("--config", required=True, metavar="FILE", help="The answers file.")
@click.option(
    "--scan", is_flag=True, help="Also scan the files, for the room needed and what cannot be kept."
)
@source_passphrase_option
@machine_option
@json_option
def plan(
    config: str,
    scan: bool,
    source_passphrase_files: tuple[str, ...],
    machine_file: str | None,
    as_json: bool,
) -> None:
    """Show the findings, layout and commands for an answers file. Writes nothing."""
    if scan and machine_file:
        raise BadInput("--scan needs the real files, so it cannot be used with --machine.")
    answers, control = load_answers(config), control_with(source_passphrase_files)
    machine = chosen_machine(control, answers.source, machine_file)
    # A fixed seed keeps the output repeatable. A real run chooses its own partition GUIDs.
    result = make_plan(machine, answers, str(uuid.UUID(int=0)))
    known = Known()
    if machine.session.is_root and not machine_file:
        with contextlib.suppress(Unreadable):  # `convert` refuses, and says what to do
            known = asyncio.run(control.known())
    result = guarded(result, known, answered(answers.target))
    survey = None
    if scan and result.layout:
        line = ProgressLine()
        survey = asyncio.run(control.survey(result, line.show))
        line.clear()
        result = with_survey(result, survey)
    if as_json:
        found = survey and survey.model_dump(exclude={"findings"})
        say_json({**plan_document(result), "survey": found})
    else:
        _show(result)
        if survey:
            say(f"\n{survey_text(survey)}")
    if blockers(result.findings):
        sys.exit(Refused.exit_status)


def _show(result: Plan) -> None:
    say_findings(result.findings)
    if result.layout is None or result.ashift is None:
        return
    say()
    for disk in result.layout.disks:
        verb = "Changes" if disk.is_shared else "Erases"
        say(printable(f"{verb} {disk.path}: {disk.description}"))
    say_pictures(result)
    say(
        "\n".join(
            f"  {line}"
            for line in (*layout_lines(result.layout), upkeep_text(result.layout.upkeep))
        )
    )
    say_wrapped(result.ashift.reason, "  ")
    say("\nFilesystems")
    for mount in sorted(result.selection.mounts, key=lambda mount: mount.virtual):
        say(f"  {mount_text(mount)}")
    for path in result.selection.exclude:
        say(f"  excluded {printable(path)}")
    for path in result.selection.omitted:
        say(f"  skipped {printable(path)}")
    say("\nChanges in the copy")
    for line in change_lines(result.changes):
        say(f"  {line}")
    say_stages(stages_of(result))
