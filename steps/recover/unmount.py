import contextlib

from steps.recover.mount import ASIDE, SCAFFOLD
from steps.recover.run import Recovery, RepeatedNode
from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.model.recovery import View, pool_of
from zinstall.model.text import some_of
from zinstall.system import processes
from zinstall.system.mounts import list_mounts


class Unmount(RepeatedNode):
    name = "unmount"
    title = "Unmount everything"

    async def perform(self, run: Recovery) -> None:
        every_view = (*run.opening.views, ASIDE)
        views = every_view[::-1] if run.opening.boot_id == run.host.boot_id else ()
        # Asked first, since a recursive umount that stops half way leaves half a system.
        for view in (view for view in views if _is_mounted(run, view)):
            if holders := processes.users_of(run.host, view.at, by_mount=False):
                raise Failure(
                    f"{view.at} is in use by {some_of(holders)}. End that, or leave the folder, "
                    "and try again."
                )
        for view in views:
            while _is_mounted(run, view):
                await run.host.runner.run(command("umount", "--recursive", view.at))
        for view in (view for view in every_view if view.is_own_folder):
            with contextlib.suppress(OSError):
                run.host.path(view.at).rmdir()
        await run.update(mounted=())


def _is_mounted(run: Recovery, view: View) -> bool:
    own = {SCAFFOLD.source, *(pool.alias for pool in run.opening.pools)}
    return any(m.target == view.at and pool_of(m.source) in own for m in list_mounts(run.host))
