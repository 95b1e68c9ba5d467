"""The new disks, partitions, pools and datasets."""
