"""The nodes of each workflow."""
