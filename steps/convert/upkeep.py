from steps.convert.run import Conversion
from zinstall.model.environments import Start
from zinstall.model.finding import warning
from zinstall.planner.environments import places
from zinstall.planner.upkeep import (
    SANOID,
    SCRUB_DROP_IN,
    SCRUB_SETTINGS,
    ZED,
    upkeep_commands,
    with_mail_address,
    with_snapshot_policy,
)

_NO_MAILER = warning(
    "no-mailer",
    "zed has your address, but the system has no program to send mail with.",
    "Install one, such as bsd-mailx with msmtp-mta, and try it with `mail`.",
)


async def set_up_upkeep(run: Conversion) -> None:
    """Call inside the chroot's mounts, once the packages are installed."""
    tree, upkeep = run.target.tree, run.layout.upkeep
    if upkeep.scrub != "none":
        tree.write(SCRUB_DROP_IN, SCRUB_SETTINGS)
    if upkeep.mail:
        tree.write(ZED, with_mail_address(tree.read(ZED), upkeep.mail), 0o600)
    if upkeep.snapshots:
        tree.write(SANOID, with_snapshot_policy(tree.read(SANOID), run.layout))
    if upkeep.boot_environments:
        tree.write(places.START, places.start_text(Start(start=run.layout.os_name)))
        tree.write(places.MENU, "")
        tree.write(places.BEFORE_APT, places.BEFORE_APT_TEXT)
    await run.execute(*upkeep_commands(run.layout))
    is_mute = upkeep.mail and not tree.exists("/usr/bin/mail")
    await run.remember([_NO_MAILER] if is_mute else [], replacing=(_NO_MAILER.code,))
