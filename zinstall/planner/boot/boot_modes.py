"""What GRUB's script in the new system looks for, to tell a rehearsal or a trial from any boot."""

from zinstall.model.paths import STATE_FOLDER

REHEARSAL_PRODUCT = "zinstall-rehearsal"
TRIAL_FLAG = "/zinstall/trial"
TRIAL_SECONDS = 900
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


def trial_flag() -> bytes:
    """An environment block, the one kind of file that GRUB can change."""
    return b"# GRUB Environment Block\nzinstall_trial=1\n".ljust(_ENVIRONMENT_BYTES, b"#")
