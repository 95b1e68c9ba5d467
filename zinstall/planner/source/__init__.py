"""What of the old system is copied, kept or left behind."""
