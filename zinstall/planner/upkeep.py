"""Scrubs, mail and snapshots in the new system, by Debian's own timers, zed and sanoid."""

import re
from collections.abc import Iterator

from zinstall.model import zfs_commands
from zinstall.model.answers import Upkeep
from zinstall.model.command import Command, command
from zinstall.model.layout import Layout
from zinstall.model.names import check_mail_address
from zinstall.model.paths import TARGET_ROOT, enclosing, is_within, lineage

SANOID = "/etc/sanoid/sanoid.conf"
ZED = "/etc/zfs/zed.d/zed.rc"
SCRUB_DROP_IN = "/etc/systemd/system/zfs-scrub@.service.d/zinstall.conf"
SCRUB_SETTINGS = """\
# Written by zinstall. The stock unit pauses its scrub at shutdown, and nothing resumes that before
# the timer is next due. Left alone, a scrub goes on when its pool is imported again.
[Service]
ExecStop=
"""
RETENTION = {"hourly": 24, "daily": 14, "weekly": 4, "monthly": 3}
RETENTION_TEXT = ", ".join(f"{count} {period}" for period, count in RETENTION.items())


def upkeep_packages(upkeep: Upkeep) -> list[str]:
    return ["zfs-zed"] * bool(upkeep.mail) + ["sanoid"] * upkeep.snapshots


def upkeep_commands(layout: Layout) -> list[Command]:
    upkeep, pools = layout.upkeep, [pool.name for pool in layout.pools]
    units = [f"zfs-scrub-{upkeep.scrub}@{pool}.timer" for pool in pools if upkeep.scrub != "none"]
    units += ["zfs-zed.service"] * bool(upkeep.mail) + ["sanoid.timer"] * upkeep.snapshots
    # Debian's cron job scrubs every pool that does not say otherwise.
    no_cron = (
        zfs_commands.set_properties(p, {"org.debian:periodic-scrub": "disable"}) for p in pools
    )
    return [*no_cron, *[command("systemctl", "enable", *units, root=TARGET_ROOT)] * bool(units)]


def with_mail_address(settings: str, address: str) -> str:
    line = f'ZED_EMAIL_ADDR="{address}"'
    edited, count = re.subn(r"(?m)^[ \t]*ZED_EMAIL_ADDR=.*", line, settings)
    return edited if count else f"{settings.rstrip()}\n{line}\n".lstrip()


def mail_address(settings: str) -> str | None:
    """The one that `with_mail_address` has set. Debian's own is root."""
    found = re.search(r'(?m)^ZED_EMAIL_ADDR="(.*)"$', settings)
    try:
        return check_mail_address(found[1]) if found and found[1] != "root" else None
    except ValueError:
        return None


def with_snapshot_policy(present: str, layout: Layout) -> str:
    """The owner's own sections stay, and win."""
    sections = set(re.findall(r"(?m)^\s*\[(.+)\]", present))
    lines = [
        "# Written by zinstall. The boot pool is left out, since old kernels would fill it.",
        "[template_zinstall]",
        *(f"\t{period} = {count}" for period, count in RETENTION.items()),
    ]
    if "template_zinstall" in sections:
        return present
    for name, with_children in _snapshotted(layout):
        if name not in sections:
            lines += ["", f"[{name}]", "\tuse_template = zinstall"]
            lines += ["\trecursive = yes"] * with_children
    return "\n".join([*[present.rstrip() + "\n"] * bool(present.strip()), *lines, ""])


def _snapshotted(layout: Layout) -> Iterator[tuple[str, bool]]:
    """Each dataset, and whether those that are made below it later belong too."""
    datasets = [d for d in layout.datasets if is_within(d.name, layout.root_pool.name)]
    choices = {
        d.name: value for d in datasets if (value := d.properties.get("com.sun:auto-snapshot"))
    }
    split = {above for name, v in choices.items() if v == "false" for above in lineage(name)}
    covered: set[str] = set()
    for name in (dataset.name for dataset in datasets if dataset.mountpoint):
        if choices.get(enclosing(name, choices) or "") == "false" or enclosing(name, covered):
            continue
        # Docker's zfs driver makes its layers below the dataset that holds its store.
        with_children = name not in split and name != layout.environment.root
        if with_children:
            covered.add(name)
        yield name, with_children


def upkeep_text(upkeep: Upkeep) -> str:
    parts = (
        "no scrubs" if upkeep.scrub == "none" else f"{upkeep.scrub} scrubs",
        upkeep.boot_environments and "boot environments",
        upkeep.snapshots and "automatic snapshots",
        upkeep.mail and f"mail to {upkeep.mail}",
    )
    return "upkeep: " + ", ".join(part for part in parts if part)
