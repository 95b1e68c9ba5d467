"""Building a system on new disks from a backup, which is only read."""
