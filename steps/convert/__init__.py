"""The conversion of a system: the running one, or one opened from a rescue shell."""
