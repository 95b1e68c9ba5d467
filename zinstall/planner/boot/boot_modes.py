"""What GRUB's script in the new system looks for, to tell a special boot from any other."""

from zinstall.model.paths import STATE_FOLDER
from zinstall.planner.source.routine_files import is_routine

REHEARSAL_PRODUCT = "zinstall-rehearsal"
TRIAL_FLAG = "/zinstall/trial"
TRIAL_SECONDS = 900
HELD = "/boot/grub/zinstall-held"
"""While it is there, the new system's GRUB passes on to the old system, except for a trial."""
HELD_TEXT = "While this file is here, GRUB passes this system over. `zinstall commit` removes it.\n"
SWITCH_STAGE = "/zinstall/switch"
"""On each EFI partition, for the old system: a stage, and on further lines its cause."""
FAILED_BEFORE = f"{STATE_FOLDER}/failed-before"
NOTICE = "/etc/motd.d/zinstall"
UNCOMMITTED = (NOTICE, f"{STATE_FOLDER}/uncommitted")
"""There until the commit. The notice alone may be deleted by someone who has tired of it."""
NOTICE_TEXT = (
    "This system was moved onto ZFS. When you are content with it, run\n"
    "`sudo zinstall commit`: that checks it, and makes it the one that starts.\n"
)
GRUB_ARGUMENTS = (
    "# Written by zinstall. /etc/grub.d/09_zinstall sets this for a rehearsal or a trial.\n"
    'GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT \\$zinstall_arguments"\n'
)
_ENVIRONMENT_BYTES = 1024


def environment_block(**variables: object) -> bytes:
    """The one kind of file that GRUB can change."""
    lines = "".join(f"{name}={value}\n" for name, value in variables.items())
    return f"# GRUB Environment Block\n{lines}".encode().ljust(_ENVIRONMENT_BYTES, b"#")


def trial_flag(switch_seconds: int | None = None) -> bytes:
    """With the time that a switch's first boot may wait for its passphrase, it is that boot."""
    return environment_block(zinstall_trial=1, zinstall_switch=switch_seconds or "")


def handover_flag(boot_pool_guid: str) -> str:
    """On an EFI partition, for the old GRUB under a BIOS. No other conversion has this name."""
    return f"/zinstall/handover-{boot_pool_guid}"


def is_work(path: str) -> bool:
    """As opposed to what a boot, a commit and its undoing write by themselves."""
    return not is_routine(path) and path not in (HELD, *UNCOMMITTED)
