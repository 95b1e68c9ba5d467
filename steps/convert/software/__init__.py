"""Getting ZFS and the other packages, onto the running system and into the copy."""
