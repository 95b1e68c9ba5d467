"""When a destination is due for a backup, and when it is overdue."""

import time

from zinstall.model.backup import Schedule

DAY = 24 * 3600
_PERIODS = {"hourly": "%Y-%j %H", "daily": "%Y-%j", "weekly": "%G-%V"}
OVERDUE_DAYS = {"hourly": 2, "daily": 7, "weekly": 21}


def is_due(schedule: Schedule, last: int | None, now: float) -> bool:
    """By the calendar, so that the time of day does not creep, and a wrong clock passes."""
    if schedule == "off":
        return False
    then, today = (time.strftime(_PERIODS[schedule], time.localtime(at)) for at in (last or 0, now))
    return then != today


def is_overdue(schedule: Schedule, last: int | None, now: float) -> bool:
    return schedule != "off" and now - (last or 0) > OVERDUE_DAYS[schedule] * DAY
