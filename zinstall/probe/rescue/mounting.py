"""Mounting one filesystem so that nothing can write to it."""

import contextlib
from collections.abc import AsyncIterator

from zinstall.model.disk import BlockDevice
from zinstall.model.errors import Refused
from zinstall.probe.rescue.layers import SourceLayers
from zinstall.system.mounts import mounted
from zinstall.system.runner import CommandFailed

IGNORE_JOURNAL = {
    "ext3": "noload",
    "ext4": "noload",
    "xfs": "norecovery",
    "f2fs": "norecovery",
    "btrfs": "rescue=nologreplay",
}


class Unmountable(Refused):
    """`cause` completes "it cannot be copied: ..."."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"The system cannot be opened: {cause}. {advice}".strip())
        self.cause = cause


class DirtyJournal(Unmountable):
    def __init__(self, device: BlockDevice) -> None:
        super().__init__(
            f"{device.path} was not unmounted cleanly, and its latest changes are only in its "
            "journal",
            "Replaying that writes to the disk, which zinstall does not do. Boot the system once "
            "and shut it down properly, or mount and unmount the filesystem yourself.",
        )


@contextlib.asynccontextmanager
async def mounted_untouched(
    layers: SourceLayers, device: BlockDevice, place: str, *options: str, peek: bool = False
) -> AsyncIterator[None]:
    """With `peek`, a journal is ignored: good enough to see what is there, but not to copy it."""
    if writer := layers.writer(device):
        raise Unmountable(writer, "End that first.")
    # A read-only mount still replays a journal, unless the device itself is read-only.
    await layers.hold.freeze(layers.stack(device))
    kind = device.filesystem or "auto"
    ignoring = [IGNORE_JOURNAL[kind]] if kind in IGNORE_JOURNAL else []

    def mount(*extra: str) -> contextlib.AbstractAsyncContextManager[None]:
        listed = ",".join(("ro", *options, *extra))
        return mounted(layers.host, device.path, place, "-t", kind, "-o", listed)

    async with contextlib.AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(mount())
        except CommandFailed as error:
            try:
                await stack.enter_async_context(mount(*ignoring))
            except CommandFailed:
                complaint = error.result.err.strip().partition("\n")[0].rstrip(".")
                raise Unmountable(f"{device.path} does not mount ({complaint})") from None
            if not peek:
                raise DirtyJournal(device) from None
        yield
