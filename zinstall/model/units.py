from zinstall.model.base import Frozen


class Unit(Frozen):
    """A systemd unit that is running."""

    name: str
    needs: tuple[str, ...] = ()
    """Units whose stopping would stop this one."""
    triggers: tuple[str, ...] = ()


class Writer(Frozen):
    """A process that has files on the source open for writing."""

    pid: int
    program: str
    unit: str
    paths: tuple[str, ...]
