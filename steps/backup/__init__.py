"""Keeping a bootable replica of a converted system on another disk."""
