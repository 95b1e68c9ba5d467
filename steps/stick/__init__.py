"""Building the rescue image, and writing it to a stick."""
