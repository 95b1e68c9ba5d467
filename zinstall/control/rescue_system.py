"""What a live medium or a provider's rescue system needs before it can do any work."""

from zinstall.model.errors import Refused
from zinstall.model.progress import Report
from zinstall.model.systems import is_live_root
from zinstall.system import zfs
from zinstall.system.host import Host
from zinstall.system.mounts import list_mounts


class RescueSystemControl:
    def __init__(self, host: Host | None = None) -> None:
        self._host = host or Host()

    @property
    def _is_live(self) -> bool:
        roots = [m for m in list_mounts(self._host) if m.target == "/" and not m.covered]
        return is_live_root(roots[-1].filesystem if roots else None)

    def require_rescue_system(self) -> None:
        if not self._is_live:
            raise Refused(
                "This system is installed on a disk. A conversion gets ZFS for it, with more care "
                "for its boot: start the wizard, or add --install-missing to `convert`."
            )

    async def lacks_zfs(self) -> bool:
        host = self._host
        return self._is_live and not (host.has_program("zpool") and await zfs.module_version(host))

    async def get_zfs(self, report: Report) -> None:
        from steps.rescue_zfs import get_zfs

        self.require_rescue_system()
        await get_zfs(self._host, report)
