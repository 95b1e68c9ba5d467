"""An installed system: the one that is running, or one that is mounted under a folder."""

from dataclasses import dataclass

from zinstall.model.machine import Mount, Rescue
from zinstall.model.paths import is_within, relative, tidy
from zinstall.system.host import Host
from zinstall.system.mounts import list_mounts
from zinstall.system.tree import Tree


@dataclass(frozen=True)
class Installation:
    host: Host
    root: str | None = None
    rescue: Rescue | None = None

    @property
    def tree(self) -> Tree:
        return Tree(self.host.path(self.root or "/"))

    def outside(self, place: str) -> str:
        """What the running system calls one of this system's paths."""
        return tidy(f"{self.root or ''}/{place}")

    def inside(self, place: str) -> str | None:
        root = self.root or "/"
        return f"/{relative(place, root)}" if is_within(place, root) else None

    def mounts(self) -> list[Mount]:
        places = ((mount, self.inside(mount.target)) for mount in list_mounts(self.host))
        return [mount.but(target=place) for mount, place in places if place]
