"""Adding a disk to a converted system while it runs."""
