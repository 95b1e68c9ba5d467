"""Telling the owner of what the daily health check finds, once for each change."""

import contextlib
import os
import re
import time
from collections.abc import Awaitable, Callable
from email.message import EmailMessage
from functools import partial

from zinstall.control.runs import require_root
from zinstall.engine.formats import encode
from zinstall.engine.state import State, read_as
from zinstall.model.alarms import Told
from zinstall.model.command import command
from zinstall.model.errors import Failure, Unreadable
from zinstall.model.finding import Finding
from zinstall.model.health import HealthReport
from zinstall.model.paths import ALARM_NOTICE, STATE_FOLDER
from zinstall.planner.health.alarms import Alarm, alarm_for, login_notice, trial_alarm, troubles
from zinstall.planner.upkeep import ZED
from zinstall.system.files import write_atomically
from zinstall.system.host import Host
from zinstall.system.lock import in_turn

OWNERS_COMMAND = "/etc/zinstall/alarm"
_TOLD = f"{STATE_FOLDER}/alarms.json"
_SECONDS = 120
_OF_THE_AUDIT = ("boot", "kernel-held", "unguarded", "old-in-clear", "fell-back")

Channel = Callable[[Alarm], Awaitable[None]]


def _channels(host: Host) -> dict[str, Channel]:
    async def hand_to(alarm: Alarm, *argv: str, text: bytes = b"") -> None:
        # The runner feeds a program no more than a pipe holds.
        fed = text or os.fsencode(alarm.text)
        await host.runner.run(command(*argv), stdin=fed[:60_000], timeout=_SECONDS)

    async def to_journal(alarm: Alarm) -> None:
        level = f"--priority={'err' if alarm.is_trouble else 'notice'}"
        line = os.fsencode(" ".join(alarm.text.split()))
        await hand_to(alarm, "systemd-cat", "--identifier=zinstall-alarm", level, text=line)

    async def by_mail(address: str, alarm: Alarm) -> None:
        mail = EmailMessage()
        mail["To"], mail["Subject"], mail["Auto-Submitted"] = (
            address,
            alarm.subject,
            "auto-generated",
        )
        mail.set_content(alarm.text)
        await hand_to(alarm, "sendmail", "-i", "--", *address.split(), text=bytes(mail))

    channels: dict[str, Channel] = {"the journal": to_journal}
    if host.has_program("sendmail"):
        addresses = re.findall(r"""(?m)^[ \t]*ZED_EMAIL_ADDR=["']?([^"'\n#]+)""", host.read(ZED))
        address = addresses[-1].strip() if addresses else "root"
        channels[f"mail to {address}"] = partial(by_mail, address)
    if host.path(OWNERS_COMMAND).exists():
        channels[OWNERS_COMMAND] = lambda alarm: hand_to(
            alarm, "env", OWNERS_COMMAND, alarm.subject
        )
    return channels


async def send_test(host: Host) -> dict[str, str]:
    """Each channel, with why it failed if it did."""
    require_root()
    outcomes = {}
    for name, channel in _channels(host).items():
        try:
            await channel(trial_alarm(os.uname().nodename))
            outcomes[name] = ""
        except Failure as error:
            outcomes[name] = str(error)
    return outcomes


async def tell_of_changes(
    host: Host, report: HealthReport, findings: tuple[Finding, ...]
) -> list[str]:
    """The result is why channels failed. Those are tried again the next time."""
    require_root()
    state, now, failures = State(host), troubles(findings), []
    # A look at a pool that has stopped would never return, and the files may be on it.
    has_files = not any(pool.is_stopped and pool.holds_system for pool in report.pools)
    async with in_turn(state.runtime / "alarms.lock"):
        before = Told()
        with contextlib.suppress(Unreadable):  # at worst, the owner hears of it twice
            before = (has_files and read_as(Told, host.path(_TOLD))) or before
        after = {}
        for name, channel in _channels(host).items():
            told = after[name] = before.channels.get(name, {})
            # What was not looked at this time is neither news nor over.
            unseen = {
                key: message
                for key, message in told.items()
                if report.boot_faults is None and key.startswith(_OF_THE_AUDIT) and key not in now
            }
            seen = {key: message for key, message in told.items() if key not in unseen}
            try:
                if alarm := alarm_for(os.uname().nodename, seen, now):
                    await channel(alarm)
                after[name] = unseen | {key: finding.message for key, finding in now.items()}
            except Failure as error:
                failures.append(f"The alarm did not get through {name}: {error}")
        if has_files:
            state.create()
            write_atomically(host.path(_TOLD), encode(Told(channels=after)))
            notice = login_notice(now, time.strftime("%Y-%m-%d", time.localtime(report.time)))
            write_atomically(host.path(ALARM_NOTICE), os.fsencode(notice))
    return failures
