"""The files that make a system boot, and the judgement of those that it has."""
