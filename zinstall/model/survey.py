"""What a look at the source's files found."""

from operator import not_
from typing import Annotated

from pydantic import Field

from zinstall.model.base import Frozen
from zinstall.model.finding import Finding


class Survey(Frozen):
    entries: int
    sizes: dict[str, int]
    """The room that each volume needs on the target, before compression."""
    findings: tuple[Finding, ...]
    compressible: Annotated[int, Field(exclude_if=not_)] = 0
    """What a light compression saves of that, if samples were taken."""
    largest: Annotated[dict[str, int], Field(exclude_if=not_)] = {}
    """The folders that need the most, if samples were taken."""

    @property
    def needed(self) -> int:
        return sum(self.sizes.values())
