"""Move an existing Debian system onto ZFS-on-root."""

__version__ = "0.1.0"
