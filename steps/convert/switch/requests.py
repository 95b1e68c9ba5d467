"""Which runs can be switched to."""

from zinstall.engine import launch
from zinstall.model.errors import Refused
from zinstall.model.journal import RunStatus


def require_switchable(status: RunStatus) -> None:
    journal = status.journal
    if status.running:
        raise Refused(launch.BUSY)
    if journal.aborted:
        raise Refused("The last run was aborted. Start a new one.")
    if journal.workflow != "convert" or journal.is_switched:
        raise Refused("This system is converted already.")
    if journal.origin.rescue:
        raise Refused("A conversion from a rescue shell needs no switch. Start the new disk.")
    if status.state == "switched":
        raise Refused(
            "The machine was switched already, and this is the old system. To replace the new one "
            "with it, run `zinstall sync --overwrite-booted` first."
        )
    if journal.node("datasets").state != "done":
        raise Refused("The new disk is not set up yet. `zinstall resume` goes on.")
