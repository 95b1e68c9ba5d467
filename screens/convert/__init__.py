"""The questions of a conversion, and its review."""
