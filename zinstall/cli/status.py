import asyncio
import time

import click

from zinstall.cli.console.following import say_finished, say_question
from zinstall.cli.console.output import json_option, say, say_json, say_wrapped
from zinstall.control.backups import BackupControl, control_in_charge
from zinstall.control.runs import RunControl, require_root
from zinstall.model.text import duration_text
from zinstall.planner.text.switch import last_switch_text
from zinstall.planner.text.wording import run_title, services_text


@click.command()
@click.option("--backup", is_flag=True, help="Show the last backup, even if it is finished.")
@json_option
def status(backup: bool, as_json: bool) -> None:
    """Show where the last run is, or stopped, and why."""
    require_root()
    control = BackupControl() if backup else asyncio.run(control_in_charge(RunControl()))
    found = asyncio.run(control.status())
    leftovers = control.known_beside(found).leftovers if control is control.system else ()
    left = {"left_on_old_disks": [each.model_dump() for each in leftovers]}
    if found is None:
        if as_json:
            say_json({"state": "none", "nodes": [], **(left if leftovers else {})})
        else:
            say("There is no run of this system.")
        return
    journal, current = found.journal, found.journal.current
    if as_json:
        say_json(
            {
                "state": found.state,
                "node": current and current.name,
                "services_stopped": found.services_stopped,
                "warnings": found.warnings,
                "last_switch": found.last_switch and found.last_switch.model_dump(),
                **left,
                **journal.model_dump(),
            }
        )
        return
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(journal.started))
    say(f"{run_title(journal.job)}\nStarted {started}; {found.state}.\n")
    for node in journal.nodes:
        took = duration_text(node.seconds) if node.seconds else ""
        say(f"  {node.name:14}{node.state:12}{took}".rstrip())
    say()
    if switch := last_switch_text(found):
        say_wrapped(switch)
    # The old system's journal ends where its disk was made read-only.
    stage = found.last_switch and found.last_switch.stage
    if stage not in (None, "planned", "cancelled") and not journal.finished:
        return
    if found.state in ("finished", "prepared"):
        say_finished(found)
    elif current and current.question and found.resumable:
        say_question(current.question)
    elif current and found.resumable:
        say_wrapped(
            (
                f"{current.message}\n`zinstall resume` goes on, and `zinstall abort` ends the run."
            ).strip()
        )
    if not found.running and (services := services_text(found)):
        say_wrapped(services)
