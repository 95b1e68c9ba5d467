"""Limits on what one user, group or project may keep on a filesystem."""

from typing import Literal

from pydantic import NonNegativeInt

from zinstall.model.base import Frozen

QuotaKind = Literal["user", "group", "project"]
QUOTA_KINDS: tuple[QuotaKind, ...] = ("user", "group", "project")
MOST_LIMITS = 20_000
"""Of one kind, on one filesystem."""


class Limit(Frozen):
    """0 is no limit."""

    kind: QuotaKind
    owner: NonNegativeInt
    size: NonNegativeInt = 0
    files: NonNegativeInt = 0


class Quotas(Frozen):
    read: tuple[QuotaKind, ...] = ()
    """The kinds that the kernel enforces, and whose limits are all listed."""
    limits: tuple[Limit, ...] = ()
    others: tuple[str, ...] = ()
    """What else is enforced, in words."""


def unreadable_text(kind: QuotaKind) -> str:
    return f"{kind} quotas, whose limits cannot be read"
