"""What the running rescue stick tells its user."""

from zinstall.model.base import Frozen


class KeyboardLayout(Frozen):
    code: str
    name: str
    variant: str = ""


class SshAccess(Frozen):
    addresses: tuple[str, ...]
    fingerprint: str
    password: str | None = None
    """The one that was just made, if any."""
