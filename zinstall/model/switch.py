"""The switch: moving to a prepared copy in one reboot."""

from typing import Annotated, Literal

from pydantic import Field

from zinstall.model.base import Frozen

UNLOCK_MINUTES, MOST_UNLOCK_MINUTES = 10, 24 * 60
SwitchStage = Literal[
    "planned", "begun", "cancelled", "armed", "refused", "committed", "undone", "unknown"
]


class Switch(Frozen):
    """What the user asks for."""

    at: float | None = None
    """When the last catching up begins. The reboot follows it."""
    unlock_minutes: Annotated[int, Field(ge=1, le=MOST_UNLOCK_MINUTES)] = UNLOCK_MINUTES


class LastSwitch(Frozen):
    """How far it got, as the old system knows it."""

    stage: SwitchStage
    cause: str = ""


class SetUp(Frozen):
    """What makes a prepared copy boot, and the state of the source that it was made from."""

    version: Literal[1] = 1
    made_by: str
    exclusions: tuple[str, ...]
    kept: tuple[str, ...]
    """The paths that it changed, which the passes leave alone."""
    watched: dict[str, tuple[int, int] | None]
    """Each path's inode and ctime in the source. A folder's ctime is 0, and None is absence."""
