"""Saving a system, and starting a state that was saved, from itself or from another."""
