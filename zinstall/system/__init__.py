"""Typed wrappers of the programs and kernel interfaces that zinstall uses."""
