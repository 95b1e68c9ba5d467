"""The switch in words, and the times that people give for it."""

import re
import time
from datetime import datetime, timedelta

from zinstall.model.errors import BadInput
from zinstall.model.journal import RunStatus
from zinstall.model.layout import Layout
from zinstall.model.switch import Switch, SwitchStage
from zinstall.model.text import counted, printable, shortened

MOST_DAYS_AHEAD = 31
_AGAIN = "This is the old system, with all its data.\n`sudo zinstall switch` tries again."
NOTICES: dict[SwitchStage, str] = {
    "planned": (
        "The switch to ZFS did not take place: the power went, or the machine was\n"
        f"restarted, before it was ready. {_AGAIN}"
    ),
    "begun": (
        "The switch to ZFS did not finish: the power went, or the shutdown ran out\n"
        f"of time. {_AGAIN}"
    ),
    "cancelled": f"The switch to ZFS was cancelled, and `sudo zinstall status` says why.\n{_AGAIN}",
    "armed": (
        "The new system on ZFS was to start, and did not: its boot failed, its\n"
        f"passphrase was not given in time, or the firmware passed it over.\n{_AGAIN}"
    ),
    "refused": (
        "The new system on ZFS started, but failed its checks, and\n"
        f"`sudo zinstall status` says why. {_AGAIN}"
    ),
    "committed": (
        "THIS IS THE OLD SYSTEM. The machine was switched to ZFS. The files here are\n"
        "those from before the switch, and what you change stays on the old disk."
    ),
    "unknown": (
        "THIS IS THE OLD SYSTEM, and the new disk is missing. If the switch to ZFS\n"
        "went through, the files here lack all that was written since. Attach that\n"
        "disk, and reboot."
    ),
    "undone": (
        "The switch to ZFS was undone, and this is the old system. What was written\n"
        "since the switch is only on the new disk."
    ),
}
PREPARED = "The new system is prepared. Nothing was stopped, and this system goes on as before."
PREPARED_STEPS = (
    "`zinstall rehearse` tries the new disk in a virtual machine first.",
    "`zinstall sync` catches up with this system, also days and reboots later.",
    "`zinstall switch` catches up, and moves over in one reboot. `--at 03:00` does that later.",
)


def time_text(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(moment))


def parse_time(text: str, now: float) -> float:
    """In local time. An hour and minute alone mean the next time that they come."""
    given, present = " ".join(text.split()), datetime.fromtimestamp(now)
    try:
        if clock := re.fullmatch(r"(\d\d?):(\d\d)", given):
            moment = present.replace(hour=int(clock[1]), minute=int(clock[2]))
            moment = moment.replace(second=0, microsecond=0)
            moment += timedelta(days=moment <= present)
        elif re.match(r"\d{4}-\d\d-\d\d[ T]\d\d:", given):
            moment = datetime.fromisoformat(given)
        else:
            raise ValueError
        seconds = moment.timestamp()
    except (ValueError, OverflowError):
        raise BadInput(
            f'"{printable(shortened(text))}" is not a time. Give 03:00, or 2031-05-17 03:00.'
        ) from None
    if seconds <= now:
        raise BadInput(f"{given} is in the past. It is now {time_text(now)}.")
    if seconds > now + MOST_DAYS_AHEAD * 24 * 3600:
        raise BadInput(f"{given} is more than {MOST_DAYS_AHEAD} days ahead.")
    return seconds


def switch_lines(layout: Layout, unlocks_remotely: bool, switch: Switch) -> list[str]:
    """What the user is to know before agreeing."""
    when = f" at {time_text(switch.at)}" if switch.at else ""
    lines = [
        f"zinstall catches up{when}, and then reboots this machine. The last changes are copied "
        "and verified during that shutdown. Save your work first.",
        "If anything fails, or the power goes, the old system starts with all its data.",
    ]
    if layout.encrypted:
        where = (
            "at the console, or over SSH, where you log in as root and run `cryptroot-unlock`"
            if unlocks_remotely
            else "at this machine's own console, and not over the network"
        )
        lines.append(
            f"The new system asks for its passphrase {where}. If nobody gives it within "
            f"{counted(switch.unlock_minutes, 'minute')}, the old system starts again."
        )
    return lines


def scheduled_text(at: float) -> str:
    return (
        f"The switch begins at {time_text(at)}. `zinstall switch --cancel`, or a reboot before "
        "then, calls it off."
    )


def last_switch_text(status: RunStatus) -> str | None:
    """On the old system: what is planned, or what came of the last one."""
    if status.running:
        return scheduled_text(at) if (at := status.journal.switch_at) else None
    if (last := status.last_switch) is None:
        return None
    notice = " ".join(NOTICES[last.stage].split())
    notice = notice.replace(", and `sudo zinstall status` says why", "")
    return f"{notice}\n{last.cause}".strip()
