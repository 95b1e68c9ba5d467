"""The pages that get a rescue system ready for work."""
