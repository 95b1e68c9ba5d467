"""Runs journalled, resumable nodes. It knows nothing of ZFS."""
