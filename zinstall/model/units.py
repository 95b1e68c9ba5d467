from zinstall.model.base import Frozen
from zinstall.model.text import some_of


class Unit(Frozen):
    """A systemd unit that is running."""

    name: str
    needs: tuple[str, ...] = ()
    """Units whose stopping would stop this one."""
    triggers: tuple[str, ...] = ()


class Writer(Frozen):
    """A process or a loop device that has files open for writing."""

    name: str
    paths: tuple[str, ...]
    pid: int | None = None

    def __str__(self) -> str:
        return f"{self.name} writes {some_of(self.paths, 2)}"
