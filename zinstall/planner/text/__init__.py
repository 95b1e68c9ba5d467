"""Plans, advice and results in words."""
