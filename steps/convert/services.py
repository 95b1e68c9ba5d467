"""Giving the user their services back."""

from steps.boot.handover import cancel_trial
from zinstall.model.command import command
from zinstall.model.journal import Journal
from zinstall.system import systemd
from zinstall.system.host import Host

LEAVE_RESCUE_MODE = command("systemctl", "--no-block", "default")


async def start_services(host: Host, journal: Journal) -> tuple[Journal, str]:
    """The journal afterwards, and systemd's complaint if some unit would not start."""
    complaint = ""
    if journal.services_stopped(host.boot_id):
        # They would write past the copy that the next boot is to start.
        cancel_trial(host, journal.layout)
        if journal.in_rescue_mode:
            await host.runner.run(LEAVE_RESCUE_MODE, ok=None)
        else:
            complaint = await systemd.start_units(host, journal.stopped_units)
    return journal.but(stopped_units=(), quiet_boot_id="", in_rescue_mode=False), complaint
