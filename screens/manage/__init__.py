"""What is done with a converted system: its first boot, disks, backups and health."""
