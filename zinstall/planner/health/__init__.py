"""The pools in use and their disks, judged and described."""
