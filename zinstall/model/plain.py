from dataclasses import dataclass, replace
from typing import Any, Self


@dataclass(frozen=True)
class Plain:
    """For what `zinstall copy` needs, which starts in half the time without pydantic."""

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return replace(self, **changes)
