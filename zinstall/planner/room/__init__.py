"""Disks that are changed but not erased: making room on one, and reclaiming the rest."""
