"""smartctl's output, JSON or text, as a `SmartReport`. Nothing here does I/O."""

from zinstall.probe.smart.parse import parse_smartctl

__all__ = ["parse_smartctl"]
