"""Finds and opens a system that is not running, without writing a bit to its disks."""
