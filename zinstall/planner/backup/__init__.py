"""A bootable replica on another disk: its layout, and what each backup sends and removes."""
