from typing import Literal

from zinstall.model.base import Frozen


class Told(Frozen):
    version: Literal[1] = 1
    channels: dict[str, dict[str, str]] = {}
    """For each way of telling, the troubles that it has told of and that last, by their keys."""
