"""A run as it goes, stops and ends, whatever its workflow."""
